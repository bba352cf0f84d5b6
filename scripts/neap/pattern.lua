-- The structure of a frozen function's arguments or results, with the tensors taken out.
--
-- Tensors are numbered from left to right: in a table, its array part first and then its other keys in order. A table
-- with a metatable, such as a module, is one fixed value.
local check = require "neap.check"
local core = require "neap.core"
local unpack = require("neap.compat").unpack

local is_tensor = check.is_tensor
local MAX_DEPTH = 64

---@class neap.Pattern
---@field tensor integer?  its number
---@field keys any[]?  of a table, in order
---@field parts table<any, neap.Pattern>?  by key
---@field value any  of anything else
---@field count integer?  of arguments or results, at the root

local pattern = {}

---@param value any
---@return boolean
local function is_plain_table(value)
  return type(value) == "table" and getmetatable(value) == nil
end

---@param a any
---@param b any
---@return boolean
local function comes_before(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  if type(a) == "number" or type(a) == "string" then return a < b end
  return tostring(a) < tostring(b)
end

---@param value any
---@param tensors neap.Tensor[]
---@param name string
---@param depth integer
---@return neap.Pattern
local function take_apart(value, tensors, name, depth)
  if is_tensor(value) then
    tensors[#tensors + 1] = value
    return { tensor = #tensors }
  end
  local kind = getmetatable(value)
  if kind == "neap.List" or kind == "neap.ConcatBuilder" then
    check.fail("%s: %s cannot go into or come out of a plan (pass its tensors)", name, core.describe(value))
  end
  if not is_plain_table(value) then return { value = value } end
  if depth > MAX_DEPTH then
    check.fail("%s: tables are nested more than %d deep, or one contains itself", name, MAX_DEPTH)
  end
  local keys, parts = {}, {}
  for key in pairs(value) do
    keys[#keys + 1] = key
  end
  table.sort(keys, comes_before)
  for _, key in ipairs(keys) do
    parts[key] = take_apart(value[key], tensors, name, depth + 1)
  end
  return { keys = keys, parts = parts }
end

---@param name string  the call, for errors
---@param ... any
---@return neap.Pattern, neap.Tensor[]
function pattern.of(name, ...)
  local tensors = {}
  local root = take_apart({ ... }, tensors, name, 0)
  root.count = select("#", ...)
  return root, tensors
end

---@param own neap.Pattern
---@param tensors neap.Tensor[]
---@return any
local function put_together(own, tensors)
  if own.tensor then return tensors[own.tensor] end
  if not own.keys then return own.value end
  local made = {}
  for _, key in ipairs(own.keys) do
    made[key] = put_together(own.parts[key], tensors)
  end
  return made
end

---@param root neap.Pattern
---@param tensors neap.Tensor[]
---@return any ...
function pattern.fill(root, tensors)
  if root.count == 1 and root.parts[1] then return put_together(root.parts[1], tensors) end
  return unpack(put_together(root, tensors), 1, root.count)
end

---@param own neap.Pattern
---@param value any
---@param tensors neap.Tensor[]
---@return string? path, string? problem
local function mismatch(own, value, tensors)
  if own.tensor then
    tensors[own.tensor] = value
    if is_tensor(value) then return nil end
    return "", "must be a tensor, as it was frozen, got " .. core.describe(value)
  elseif not own.keys then
    if rawequal(own.value, value) or type(value) ~= "userdata" and own.value == value then return nil end
    return "", ("is fixed as %s, got %s"):format(core.describe(own.value), core.describe(value))
  elseif not is_plain_table(value) then
    return "", "must be a table, as it was frozen, got " .. core.describe(value)
  end
  for _, key in ipairs(own.keys) do
    local path, problem = mismatch(own.parts[key], value[key], tensors)
    if path then return "." .. tostring(key) .. path, problem end
  end
  for key in pairs(value) do
    if not own.parts[key] then return "." .. tostring(key), "was not there when the plan was frozen" end
  end
end

--- The tensors among arguments that are otherwise as they were.
---@param root neap.Pattern
---@param name string
---@param ... any
---@return neap.Tensor[]
function pattern.match(root, name, ...)
  local tensors = {}
  local path, problem = mismatch(root, { ... }, tensors)
  if path then check.fail("%s: argument %s %s", name, path:sub(2), problem) end
  return tensors
end

return pattern
