-- Checks of the library's arguments. Errors carry the user's line, like those of the ops.
local core = require "neap.core"

local check = {}

local type, getmetatable = type, getmetatable

--- In Lua, because a C call would end a trace of the JIT at every leaf of a table of parameters.
---@param value any
---@return boolean
function check.is_tensor(value)
  return type(value) == "userdata" and getmetatable(value) == "neap.Tensor"
end

---@param format string
---@param ... any
---@return any  never
function check.fail(format, ...)
  core.raise(format:format(...))
end

---@param ok any
---@param name string  the call
---@param what string  the argument
---@param wanted string
---@param value any
function check.that(ok, name, what, wanted, value)
  if not ok then check.fail("%s: %s must be %s, got %s", name, what, wanted, core.describe(value)) end
end

---@param value any
---@param least integer
---@param name string
---@param what string
function check.count(value, least, name, what)
  local ok = type(value) == "number" and value >= least and value % 1 == 0
  if not ok then check.that(false, name, what, "a whole number from " .. least, value) end
end

--- Both ends count as inside, except an infinite one.
---@param value any
---@param low number
---@param high number
---@param name string
---@param what string
function check.between(value, low, high, name, what)
  if type(value) == "number" and value >= low and value <= high and value < math.huge then return end
  local wanted = high < math.huge and ("a number from %g to %g"):format(low, high) or "a finite number from " .. low
  check.that(false, name, what, wanted, value)
end

---@param value any
---@param choices string[]
---@param name string
---@param what string
function check.choice(value, choices, name, what)
  for _, choice in ipairs(choices) do
    if value == choice then return end
  end
  check.that(false, name, what, "one of '" .. table.concat(choices, "', '") .. "'", value)
end

---@param dtype any
---@param name string
---@param what string
function check.float_dtype(dtype, name, what)
  check.choice(dtype, { "float16", "bfloat16", "float32", "float64" }, name, what)
end

--- For calls whose work is done in Lua, which a frozen plan does not repeat.
---@param name string
---@param advice string
function check.not_freezing(name, advice)
  if core.is_freezing() then check.fail("%s: cannot be part of a frozen plan; %s", name, advice) end
end

---@param value any
---@param name string
---@param what string
function check.callable(value, name, what)
  local meta = type(value) == "table" and getmetatable(value)
  check.that(type(value) == "function" or type(meta) == "table" and meta.__call, name, what, "a function", value)
end

---@param t table
---@return any[] keys  numbers in order, then strings in order
function check.sorted_keys(t)
  local keys = {}
  for key in pairs(t) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    if type(a) ~= type(b) then return type(a) < type(b) end
    if type(a) == "number" then return a < b end
    return tostring(a) < tostring(b)
  end)
  return keys
end

---@param t any
---@param name string
---@param what string
function check.array(t, name, what)
  check.that(type(t) == "table" and not getmetatable(t), name, what, "an array", t)
  for i, key in ipairs(check.sorted_keys(t)) do
    if key ~= i then
      check.fail("%s: %s must be an array from 1 with no gaps, but has the key %s", name, what, core.describe(key))
    end
  end
end

---@param ok any  whether `self` is of its class
---@param name string  the method
function check.method(ok, name)
  if not ok then check.fail("%s: is a method, so write object:%s(...) with a colon", name, name) end
end

--- The default of an option that is nil unless it is given, and whose caller checks its type.
---@type any
check.UNSET = {}

--- Fills in the defaults. An option must be one of them, and of its default's type.
---@generic T: table
---@param given table?
---@param defaults T
---@param name string
---@return T
function check.options(given, defaults, name)
  check.that(given == nil or type(given) == "table", name, "the options", "a table", given)
  local options = {}
  for key, default in pairs(defaults) do
    if default ~= check.UNSET then options[key] = default end
  end
  for key, value in pairs(given or {}) do
    if defaults[key] == nil then
      local known = table.concat(check.sorted_keys(defaults), ", ")
      check.fail("%s: unknown option %s (the options are: %s)", name, core.describe(key), known)
    end
    if type(value) ~= type(defaults[key]) and defaults[key] ~= check.UNSET then
      check.that(false, name, "'" .. key .. "'", "a " .. type(defaults[key]), value)
    end
    options[key] = value
  end
  return options
end

---@param sizes (number|string)[]
---@return string
function check.sizes_text(sizes)
  local texts = {}
  for i, size in ipairs(sizes) do
    texts[i] = type(size) == "number" and ("%d"):format(size) or size
  end
  return "{" .. table.concat(texts, ", ") .. "}"
end

---@param t neap.Tensor
---@return string
function check.shape_text(t)
  return check.sizes_text(t:shape())
end

--- `shape` has a number for each size that is fixed, and a name for each that is free.
---@param t any
---@param shape (integer|string)[]
---@return boolean
local function has_shape(t, shape)
  if t:ndim() ~= #shape then return false end
  for dim, size in ipairs(shape) do
    if type(size) == "number" and t:size(dim) ~= size then return false end
  end
  return true
end

--- `t` must be a tensor with one of the shapes, such as `{ "n", 3 }`.
---@param t any
---@param name string
---@param what string
---@param ... (integer|string)[]
function check.shape(t, name, what, ...)
  check.that(check.is_tensor(t), name, what, "a tensor", t)
  for i = 1, select("#", ...) do
    if has_shape(t, (select(i, ...))) then return end
  end
  local texts = {}
  for i, shape in ipairs { ... } do
    texts[i] = check.sizes_text(shape)
  end
  check.fail("%s: %s must have shape %s, got %s", name, what, table.concat(texts, " or "), check.shape_text(t))
end

return check
