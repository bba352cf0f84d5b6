-- Looks into values without running the user's code: no call, and no metamethod but neap's own.
local locals = require "repl.locals"
local reference = require "reference"

local inspect = {}

--- A chain of metatables may be a loop.
local LONGEST_CHAIN = 100

---@param value any
---@return boolean
function inspect.is_library_function(value)
  return type(value) == "function" and debug.getinfo(value, "S").source:find "^=%[neap%] " ~= nil
end

--- The value, and then each table that its `__index` leads to.
---@param value any
---@return table[] tables, fun(key: string): any  the second is neap's own `__index` function, if they end in one
local function lookup_chain(value)
  local tables = {}
  for _ = 1, LONGEST_CHAIN do
    tables[#tables + 1] = type(value) == "table" and value or nil
    local index = rawget(debug.getmetatable(value) or {}, "__index")
    if inspect.is_library_function(index) then
      return tables, function(key)
        return index(value, key)
      end
    end
    if type(index) ~= "table" then break end
    value = index
  end
  return tables, function() end
end

---@param value any
---@param key string|number
---@return any
function inspect.field(value, key)
  local tables, index = lookup_chain(value)
  for _, t in ipairs(tables) do
    if rawget(t, key) ~= nil then return rawget(t, key) end
  end
  if type(key) == "string" then return index(key) end
end

--- The fields that have names. An `__index` function cannot be listed, so it is asked for each name in the reference.
---@param value any
---@return table<string, any>
function inspect.fields(value)
  local fields, tables, index = {}, lookup_chain(value)
  for _, entry in ipairs(reference.entries) do
    fields[entry.name] = index(entry.name)
  end
  for i = #tables, 1, -1 do
    for key, field in next, tables[i] do
      if type(key) == "string" and key:find "^[%a_][%w_]*$" then fields[key] = field end
    end
  end
  return fields
end

--- The value of a path such as `model[1].weight` or `params["0.bias"]`, or nil.
---@param path string
---@return any
function inspect.resolve(path)
  local name, rest = path:match "^([%a_][%w_]*)(.*)$"
  if not name then return nil end
  local is_local, value = locals.lookup(name)
  if not is_local then value = inspect.field(_G, name) end
  while rest ~= "" and value ~= nil do
    local key, after = rest:match "^[.:]([%a_][%w_]*)(.*)$"
    if not key then
      key, after = rest:match "^(%b[])(.*)$"
      key = key and (tonumber(key:sub(2, -2)) or key:match "^%[[\"']([^\\]*)[\"']%]$")
    end
    if not key then return nil end
    value, rest = inspect.field(value, key), after
  end
  return value
end

return inspect
