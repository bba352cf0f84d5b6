-- Keeps the top-level locals of each entry for the later ones.
--
-- They stay real variables: an entry ends by making a closure over each, and a later entry's upvalues are joined to
-- those. So a function sees later assignments, a second `local x` is a new variable, and no global is made.
local KEYWORDS = require("repl.entries").KEYWORDS

local getupvalue, upvaluejoin = debug.getupvalue, debug.upvaluejoin

local locals = {}

--- By name, a closure whose only upvalue is that variable.
---@type table<string, function>
locals.holders = {}

---@param closures table<string, function>  one for each word of an entry; that of a global has no upvalue
local function keep(closures)
  for name, closure in pairs(closures) do
    local would_hide_last_value = name == "_"
    if getupvalue(closure, 1) and not would_hide_last_value then locals.holders[name] = closure end
  end
end

--- Every word that could be a variable. One in a string or a comment does no harm.
---@param code string
---@return string[]
local function words_of(code)
  local words, seen = {}, {}
  for word in code:gmatch "[%a_\128-\255][%w_\128-\255]*" do
    if not (seen[word] or KEYWORDS[word]) then
      words[#words + 1], seen[word] = word, true
    end
  end
  return words
end

---@param code string  valid statements
---@param name string  for error messages
---@return function
function locals.compile(code, name)
  local known, closures = { "neap_keep_locals" }, {}
  for i, word in ipairs(words_of(code)) do
    known[#known + 1] = locals.holders[word] and word
    -- It assigns, since the JIT takes a variable that nothing assigns for a constant.
    closures[i] = ("%s = function() %s = nil end"):format(word, word)
  end
  local opening = ("local %s = ... return function(...) %s\n"):format(table.concat(known, ", "), code)
  local keeping = ("neap_keep_locals { %s } end"):format(table.concat(closures, ", "))
  local maker = code:find "local" and loadstring(opening .. keeping, "=" .. name)
  if not maker then -- nothing can follow a `return`
    local message
    maker, message = loadstring(opening .. "end", "=" .. name)
    if not maker then error(message, 0) end
  end
  local chunk = maker(keep)
  for i = 1, debug.getinfo(chunk, "u").nups do
    local holder = locals.holders[getupvalue(chunk, i)]
    if holder then upvaluejoin(chunk, i, holder, 1) end
  end
  return chunk
end

--- What a name means at the prompt.
---@param name string
---@return boolean is_local, any value
function locals.lookup(name)
  local holder = locals.holders[name]
  return holder ~= nil, holder and select(2, getupvalue(holder, 1))
end

return locals
