-- All of the library that depends on the version of Lua: LuaJIT, or Lua 5.4.
local math_type, to_integer = rawget(math, "type"), rawget(math, "tointeger")

local compat = { is_luajit = _VERSION == "Lua 5.1" }

---@type fun(list: table, first: integer?, last: integer?): ...: any
compat.unpack = rawget(table, "unpack") or rawget(_G, "unpack")

--- Always false on LuaJIT, whose numbers are all floats.
---@param value any
---@return boolean
function compat.is_integer(value)
  return math_type ~= nil and type(value) == "number" and math_type(value) == "integer"
end

--- A whole float as an integer, where Lua has them. Any other number is left as it is.
---@param number number
---@return number
function compat.integer_if_whole(number)
  return to_integer and to_integer(number) or number
end

return compat
