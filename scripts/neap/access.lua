-- Indexing: t.method, t[i] and t[i] = v.
--
-- With the FFI and the JIT, an element of a vector is read and written in compiled code, which is many times
-- faster than a C call. Whatever that code is not sure of goes to the C functions, which also raise the errors.
local check = require "neap.check"
local compiled = require "neap.compiled"
local core = require "neap.core"

local get_index, set_index = core.get_index, core.set_index
local ffi = compiled.ffi

if ffi then
  local int64, uint64 = ffi.typeof "int64_t", ffi.typeof "uint64_t"
  core.use_int64(function(value)
    local is_integer = ffi.istype(int64, value) or ffi.istype(uint64, value) and value / 2 < 2 ^ 62
    -- The type itself passes that test too, but has no eight bytes to read.
    return is_integer and not (value == ffi.typeof(value) and tostring(value):find "^ctype")
  end, int64)
else
  core.use_int64(function()
    return false
  end, function()
    check.fail "neap: an int64 beyond 2^53 cannot be read without the ffi module"
  end)
end

---@param methods table<string, function>
---@return function index, function newindex
local function plain_accessors(methods)
  return function(t, key)
    if type(key) == "string" then return methods[key] end
    return get_index(t, key)
  end,
    set_index
end

if not compiled.is_fast then return plain_accessors end

-- The start of `handle` in bindings/binding.h, with `data` as each type of pointer.
local handle_pointer = ffi.typeof [[struct {
  void *nothing;
  uint32_t tag;
  int32_t dtype;
  union { uint8_t *u8; int8_t *i8; int16_t *i16; int32_t *i32; int64_t *i64; float *f32; double *f64; };
  int32_t stride, length;
} *]]

local BOOL, UINT8, INT8, INT16, INT32, INT64, FLOAT32, FLOAT64 = 0, 1, 2, 3, 4, 5, 8, 9
local LARGEST_EXACT = 2 ^ 53

---@type any
local watching_calls = ffi.cast("const int *", core.watching_calls)
local band = _G.require("bit").band
local abs, cast, floor, tonumber, type = math.abs, ffi.cast, math.floor, tonumber, type

--- Where this code is interpreted, taking a pointer allocates, and a finalizer may then free the tensor. So
--- callers take their pointer first, and compare `i` with the handle's length last.
---@param t any
---@param i any
---@return any handle  nil if C must do it: under grad or a graph, reads and writes are watched
---@return number offset
local function locate(t, i)
  if type(i) ~= "number" or i < 1 or floor(i) ~= i or watching_calls[0] ~= 0 then return nil, 0 end
  ---@type any
  local handle = cast(handle_pointer, t)
  -- A finalizer could also be the first to fill the handle in, after its empty pointer was taken.
  if handle.length == 0 then return nil, 0 end
  return handle, (i - 1) * handle.stride
end

---@param value number
---@param lowest number
---@param highest number
---@return boolean
local function is_whole_within(value, lowest, highest)
  return value >= lowest and value <= highest and floor(value) == value
end

---@param handle any
---@param value number
---@return any data  false unless the dtype holds the value
local function destination(handle, value)
  local dtype = handle.dtype
  return dtype == FLOAT32 and handle.f32
    or dtype == FLOAT64 and handle.f64
    or dtype == INT64 and is_whole_within(value, -LARGEST_EXACT, LARGEST_EXACT) and handle.i64
    or dtype == INT32 and is_whole_within(value, -2 ^ 31, 2 ^ 31 - 1) and handle.i32
    or dtype == UINT8 and is_whole_within(value, 0, 255) and handle.u8
end

---@param t any
---@param i any
---@param value any
local function newindex(t, i, value)
  local handle, at = locate(t, i)
  local data = handle and type(value) == "number" and destination(handle, value)
  if data and i <= handle.length then
    data[at] = value
  else
    return set_index(t, i, value)
  end
end

--- LuaJIT keeps its other types in the payloads of NaNs, so loading a NaN could forge any value. The exponent
--- is therefore read first, as an integer.
---@param t any
---@param i any
---@return number|boolean|nil  nil if C must do it
local function read(t, i)
  local handle, at = locate(t, i)
  if not handle then return nil end
  local dtype = handle.dtype
  if dtype == FLOAT32 then
    local words, data = handle.i32, handle.f32
    if i <= handle.length and band(words[at], 0x7f800000) ~= 0x7f800000 then return data[at] end
  elseif dtype == FLOAT64 then
    local words, data = handle.i32, handle.f64
    if i <= handle.length and band(words[2 * at + 1], 0x7ff00000) ~= 0x7ff00000 then return data[at] end
  elseif dtype == INT64 then
    local data = handle.i64
    local value = i <= handle.length and tonumber(data[at])
    if value and abs(value) < LARGEST_EXACT then return value end
  elseif dtype == BOOL then
    local data = handle.u8
    if i <= handle.length then return data[at] ~= 0 end
  else
    local data = dtype == INT32 and handle.i32
      or dtype == UINT8 and handle.u8
      or dtype == INT16 and handle.i16
      or dtype == INT8 and handle.i8
    if data and i <= handle.length then return data[at] end
  end
end

---@param methods table<string, function>
---@return function index, function newindex
return function(methods)
  local function index(t, i)
    if type(i) == "string" then return methods[i] end
    local value = read(t, i)
    if value ~= nil then return value end
    return get_index(t, i)
  end
  return index, newindex
end
