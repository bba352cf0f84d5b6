-- Checks the arguments of a collective call, so that a mistake on one rank raises on all.
local core = require "neap.core"

---@param name string
---@param ok boolean
---@return any ...
local function conclude(name, ok, ...)
  if ok then return ... end
  local failure = ...
  core.share_failure(name, tostring(failure))
  error(failure, 0)
end

--- The results of `prepare(...)`, which makes no collective call. If it raises, so does the others' next one.
---@param name string  the call, for errors
---@param prepare function
---@return any ...
return function(name, prepare, ...)
  return conclude(name, pcall(prepare, ...))
end
