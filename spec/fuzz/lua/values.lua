-- Arguments: plausible ones for a type of the reference, wild ones, and small changes to good ones.
local dice = require "spec.fuzz.lua.dice"
local ffi = require "ffi"
local neap = require "neap"
local pointer = require "neap.pointer"
local pool = require "spec.fuzz.lua.pool"

local chance, pick, random = dice.chance, dice.pick, math.random

-- steps.lua sets `callback`, which gives a function, and `make`, which tries to put an object of a class in the pool.
local values = {}

local DTYPES = { "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64" }
local int64 = ffi.typeof "int64_t"
local LOWEST = int64(-2 ^ 63)
local EDGES = { 0, -1, 0.5, 1e-300, 1e300, 0 / 0, 1 / 0, -1 / 0, int64(3), LOWEST, LOWEST - 1, ffi.cast("size_t", -1) }
for _, edge in ipairs { 9, 255, 256, 65536, 2 ^ 31 - 1, 2 ^ 31, -2 ^ 31, 2 ^ 32 + 1, 2 ^ 53, 2 ^ 63, -2 ^ 63 } do
  EDGES[#EDGES + 1] = edge
end
values.NAMES = { "a", "b", "weight", "", "a\0b", "\255", "%s%n", "1", ".", "__index", "forward", ("long"):rep(100) }

-- An episode favours one size, rank and dtype, so that its tensors and layers mostly fit one another.
local usual

function values.begin(device)
  usual = { size = pick { 1, 2, 2, 3, 3, 4, 8, 17 }, rank = random(0, 4), device = device }
  usual.dtype = chance(0.6) and "float32" or pick(DTYPES)
end

local function array(count, make, ...)
  local items = {}
  for i = 1, count do
    items[i] = make(...)
  end
  return items
end

local function size() return chance(0.85) and usual.size or random(0, 3) end

local function shape()
  local rank = chance(0.6) and usual.rank or random(0, 4)
  local sizes = array(usual.size > 8 and math.min(rank, 3) or rank, size)
  if chance(0.03) then sizes[random(#sizes + 1)] = 0 end
  return sizes
end

local function dtype() return chance(0.75) and usual.dtype or chance(0.5) and "int64" or pick(DTYPES) end

local function device() return chance(0.95) and usual.device or "cpu" end

local function lent_copy(t)
  return pointer.wrap(ffi.new("double[?]", t:numel() + 1), t:shape(), { dtype = t:dtype() }):copy_(t)
end

-- The same elements on the episode's device, perhaps lent or in another order.
function values.rehoused(t)
  if usual.device == "cpu" and chance(0.1) then return lent_copy(t) end
  t = t:to(device())
  if t:ndim() == 0 or t:ndim() == 8 or chance(0.8) then return t end
  return chance(0.5) and t:transpose(1, -1):contiguous():transpose(1, -1) or neap.stack({ t, t }, -1):select(-1, 2)
end

local function new_tensor()
  local sizes = shape()
  local t = chance(0.5) and neap.randint(1, usual.size, sizes) or neap.randn(sizes) * pick { 1, 1, 1, 1e30, 1 / 0 }
  t = values.rehoused(t:cast(dtype()))
  return #sizes > 0 and chance(0.1) and t:slice(1, 1, 1):expand(sizes) or t
end

-- Making one can fail, as under a tight memory limit.
local function tensor()
  local old = chance(0.6) and pool.get "Tensor"
  if old then return old end
  local made, t = pcall(new_tensor)
  return made and pool.add(t) or nil
end

local function by_name(make)
  local items = {}
  for _ = 1, random(0, 3) do
    items[pick(values.NAMES)] = make()
  end
  return items
end

local function old_or(name, make) return chance(0.5) and pool.get(name) or make() end

local function tensors() return chance(0.5) and by_name(tensor) or array(random(0, 3), tensor) end

local function integer()
  return chance(0.4) and usual.size or chance(0.95) and pick { 1, 1, 2, 2, 3, -1, 0 } or pick(EDGES)
end

local function number() return chance(0.6) and random() or integer() end

local function name() return pick(values.NAMES) end

local function nested_numbers() return array(size(), chance(0.5) and number or shape) end

-- Each takes the words that the entry's text has in quotes.
local PLAUSIBLE = {
  Tensor = tensor,
  Operand = function() return chance(0.7) and tensor() or number() end,
  Scalar = function() return chance(0.1) or number() end,
  Sizes = function() return chance(0.7) and integer() or array(2, integer) end,
  Tree = function() return chance(0.5) and tensor() or old_or("table", tensors) end,
  Tensors = function() return old_or("table", tensors) end,
  Metadata = function() return by_name(name) end,
  Dtype = dtype,
  Device = device,
  Integer = integer,
  integer = integer,
  number = number,
  boolean = function() return chance(0.5) end,
  string = function(words) return chance(0.7) and pick(words) or old_or("string", name) end,
  table = function() return old_or("table", chance(0.5) and tensors or nested_numbers) end,
  any = function() return chance(0.8) and tensor() or values.wild() end,
  ["function"] = function()
    return chance(0.7) and values.callback() or pick { neap.sum, neap.tanh, function(...) return ... end }
  end,
}

local function options(fields, words)
  local chosen = {}
  for key, optional, type in fields:gmatch "([%w_]+)(%??): ([^,]*[^, ])" do
    if optional == "" or chance(key == "device" and usual.device ~= "cpu" and 0.9 or 0.3) then
      chosen[key] = values.of(type, words)
    end
  end
  return chosen
end

function values.of(type, words)
  if chance(0.02) then return values.wild() end
  if type:find "^{" then return options(type:sub(2, -2), words) end
  local element = type:match "^%((.*)%)%[%]$"
  if not element then
    local alternatives = {}
    for alternative in type:gmatch "[^|]+" do
      alternatives[#alternatives + 1] = alternative
    end
    type = pick(alternatives)
    element = type:match "^(.*)%[%]$"
  end
  if element == "integer" and chance(0.6) then return shape() end
  if element then return array(chance(0.5) and usual.size or random(0, 3), values.of, element, words) end
  local make = PLAUSIBLE[type:match "^%a*"]
  if make then return make(words) end
  return type:match '^"(.*)"$' or pool.get(type) or values.make(type)
end

local function endless()
  local t = { tensor() }
  t[chance(0.5) and 1 or 2] = t
  return t
end

local function deep()
  local t = chance(0.5) and tensor() or 1
  for _ = 1, pick { 9, 70, 300 } do
    t = { t }
  end
  return t
end

local function with_metamethods()
  local meta = {}
  for _ = 1, 3 do
    meta["__" .. pick { "index", "newindex", "call", "len", "eq", "tostring", "metatable" }] = values.callback()
  end
  return setmetatable(chance(0.5) and shape() or tensors(), meta)
end

local WILD = {
  function() return nil end,
  function() return chance(0.5) end,
  function() return pick(EDGES) end,
  function() return pick(EDGES) end,
  function() return array(random(0, 9), values.wild_leaf) end,
  function() return array(random(3), pick, { 0, 1, 2 ^ 31, 2 ^ 40, -1 }) end,
  function() return by_name(values.wild_leaf) end,
  function() return { [pick { true, 0, 0.5, 2, 2 ^ 40, {} }] = tensor() } end,
  function() return pick { io.stdin, newproxy(), ffi.new "char[1]", int64, coroutine.create(type) } end,
  function() return values.callback() end,
  pool.any,
  pool.any,
  pool.any,
  tensor,
  name,
  endless,
  deep,
  with_metamethods,
}

function values.wild_leaf() return pick { integer, number, tensor, name, pool.any }() end

function values.wild() return pick(WILD)() end

local function changed_text(text)
  local at = random(0, #text)
  return text:sub(1, at) .. (chance(0.3) and "" or string.char(random(0, 255)) .. text:sub(at + 2))
end

local TENSOR_CHANGES = {
  function(t) return t:cast(pick(DTYPES)) end,
  function(t) return t:clone():fill_(pick(EDGES)) end,
  function(t) return t + pick { -1, 1, 100 } end,
  function(t) return t:unsqueeze(random(t:ndim() + 1)) end,
  function(t) return t:slice(random(t:ndim()), 1, random(0, 1)) end,
  function(t) return neap.cat(array(pick { 2, 9, 70 }, pick, { t }), random(t:ndim())) end,
  function(t) return neap.zeros({ 0, 2 ^ 40 }, { dtype = t:dtype(), device = t:device() }):transpose(1, random(2)) end,
  tensor,
}

-- Never changes its argument, which the library may own.
function values.changed(value)
  if chance(0.3) then return values.wild() end
  if type(value) == "number" then return chance(0.5) and pick(EDGES) or value + pick { -1, 1 } end
  if type(value) == "string" then return chance(0.5) and changed_text(value) or dtype() end
  if neap.is_tensor(value) then
    local made, t = pcall(pick(TENSOR_CHANGES), value)
    return made and pool.add(t) or tensor()
  end
  if type(value) ~= "table" or getmetatable(value) then return values.wild() end
  local copy, keys = {}, dice.keys(value)
  for _, key in ipairs(keys) do
    copy[key] = value[key]
  end
  local key = chance(0.8) and pick(keys) or #copy + 1
  copy[key] = values.changed(copy[key])
  return copy
end

return values
