-- Tells a script from a session, when neap has no arguments and its input is not a terminal.

---@param text string  a valid chunk, so that it cannot close the function put around it
---@return boolean
local function uses_global_neap(text)
  local enclosing = loadstring("local neap return function(...) " .. text .. "\nend")
  return enclosing ~= nil and debug.getupvalue(enclosing(), 1) ~= nil
end

--- A session is what could not run as a script, but can at the prompt. A script with a syntax error is neither, so
--- none of it runs.
---@param text string
---@return boolean
local function is_session(text)
  local loads_nothing = not (text:find "require" or text:find "dofile" or text:find "load[fs(]")
  if loadstring(text) and not (loads_nothing and uses_global_neap(text)) then return false end
  local entries = require "repl.entries"
  for entry in entries.each(entries.reader_of(text)) do
    if entry.error then return false end
  end
  return true
end

---@return boolean is_session, string text
return function()
  local text = io.stdin:read "*a" or ""
  return is_session(text), text
end
