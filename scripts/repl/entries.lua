-- Groups lines into entries: an expression, statements, either after %time, or a question.
local entries = {}

--- Gives a line, false if the user has dropped the entry, or nil at the end.
---@alias repl.Reader fun(continues: boolean): string|false|nil

---@class repl.Entry
---@field text string  as it was typed
---@field code string  statements; an expression has become a `return`
---@field timed boolean?
---@field question string?
---@field error string?  to follow the entry's name
---@field unfinished boolean?  more lines could mend the error

---@type table<string, boolean>
entries.KEYWORDS = {}
for word in
  ([[and break do else elseif end false for function goto if in local nil not or repeat return then true until
  while]]):gmatch "%a+"
do
  entries.KEYWORDS[word] = true
end

---@param code string
---@return string?
local function syntax_error(code)
  return (select(2, loadstring(code .. "\n", "=")))
end

---@param message string
---@return boolean
local function is_at_end(message)
  return message:find "near '<eof>'$" ~= nil
end

---@param text string
---@return repl.Entry
local function parse(text)
  local entry = { text = text, code = text, question = text:match "^%s*%?%s*(.-)%s*$" }
  if entry.question then return entry end
  local command, rest = text:match "^%s*%%([%w_]*)(.*)$"
  if command then
    entry.code, entry.timed = rest, true
    if command ~= "time" or not rest:find "%S" then
      entry.error = ": the only command is %time, followed by the code to time"
      return entry
    end
  end
  -- Lua would take a first line that starts with # for a comment.
  local as_expression, as_statements = syntax_error("return " .. entry.code), syntax_error(" " .. entry.code)
  -- A second semicolon is an error, so this finds one that a comment follows.
  local hides_values = syntax_error("return " .. entry.code .. "\n;") ~= nil
  if not as_expression and (as_statements or not hides_values) then
    -- A plain `return` would make a tail call, whose errors have no line of the entry.
    entry.code = (hides_values and "local _ = %s" or "return (function(...) return ... end)(%s\n)"):format(entry.code)
  elseif as_expression and as_statements then
    local meant_statements = entries.KEYWORDS[entry.code:match "^%s*([%w_]*)"] or as_expression:find "'<eof>' expected"
    entry.error = meant_statements and as_statements or as_expression
    entry.unfinished = is_at_end(as_expression) or is_at_end(as_statements)
  end
  return entry
end

---@param text string
---@return repl.Reader
function entries.reader_of(text)
  local next_line = (text:gsub("[^\n]$", "%0\n")):gmatch "(.-)\r?\n"
  return function()
    return next_line()
  end
end

---@param read repl.Reader
---@return fun(): repl.Entry?
function entries.each(read)
  return function()
    local entry
    repeat
      local line = read(entry ~= nil)
      if line == nil then return entry end
      if line and entry then
        entry = parse(entry.text .. "\n" .. line)
      else
        entry = line and line:find "%S" and parse(line) or nil
      end
    until entry and not entry.unfinished
    return entry
  end
end

return entries
