-- Tab: completes a name, a field after a dot, or a method after a colon.
local KEYWORDS = require("repl.entries").KEYWORDS
local inspect = require "repl.inspect"
local locals = require "repl.locals"
local screen = require "repl.screen"

--- The path that ends the text. It is read backwards, since brackets may hold anything.
---@param text string
---@return string
local function last_path(text)
  local reversed, position = text:reverse(), 1
  while true do
    local after = reversed:match("^[%w_]+()", position)
      or reversed:match("^%b][()", position)
      or reversed:match("^%.()[^.]", position)
    if not after then return text:sub(#text - position + 2) end
    position = after
  end
end

---@param before string  the line up to the word
---@return table<string, any> candidates  by name
local function candidates_after(before)
  if before:find "^%s*%%$" then return { ["time "] = true } end
  local owner, mark = before:match "^(.*[^.:])([.:])$"
  local names = inspect.fields(owner and inspect.resolve(last_path(owner)) or not owner and _G or nil)
  for name, value in pairs(names) do
    if mark == ":" and type(value) ~= "function" then names[name] = nil end
  end
  for _, more in ipairs(owner and {} or { locals.holders, KEYWORDS }) do
    for name in pairs(more) do
      names[name] = true
    end
  end
  return names
end

---@param line string  up to the cursor
---@return string? insertion, string? listing
return function(line)
  if not line:find "%S" or line:find "%s$" then return "  " end -- pasted code has tabs
  local before, word = line:match "^(.-)([%w_]*)$"
  local matches = {}
  for name in pairs(candidates_after(before)) do
    local is_hidden = word == "" and name:find "^_"
    if name:sub(1, #word) == word and not is_hidden then matches[#matches + 1] = name end
  end
  if #matches == 0 then return end
  table.sort(matches)
  local first, last, shared = matches[1], matches[#matches], #word
  while shared < #first and first:byte(shared + 1) == last:byte(shared + 1) do
    shared = shared + 1
  end
  if shared > #word then return first:sub(#word + 1, shared) end
  return nil, #matches > 1 and screen.columns(matches) or nil
end
