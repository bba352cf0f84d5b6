-- Indexing: t.method, t[i] and t[i] = v.
--
-- With the FFI and the JIT, an element of a vector is read and written in compiled code, which is many times
-- faster than a C call. Whatever that code is not sure of goes to the C functions, which also raise the errors.
local check = require "neap.check"
local core = require "neap.core"

local get_index, set_index = core.get_index, core.set_index
local has_ffi, ffi = pcall(_G.require, "ffi")

if has_ffi then
  local int64, uint64 = ffi.typeof "int64_t", ffi.typeof "uint64_t"
  core.use_int64(function(value)
    return ffi.istype(int64, value) or ffi.istype(uint64, value) and value / 2 < 2 ^ 62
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
  end, set_index
end

if not (has_ffi and jit and jit.status()) then return plain_accessors end

-- `handle` of bindings/binding.h and `neap_layout` of neap.h, with `data` as each type of pointer.
local handle_pointer = ffi.typeof [[struct {
  void *nothing;
  uint64_t tag;
  struct {
    union { uint8_t *u8; int8_t *i8; int16_t *i16; int32_t *i32; int64_t *i64; float *f32; double *f64; };
    int dtype, device, rank;
    bool contiguous;
    int64_t numel, shape[8], strides[8];
  } *tensor;
} *]]

local BOOL, UINT8, INT8, INT16, INT32, INT64, FLOAT32, FLOAT64 = 0, 1, 2, 3, 4, 5, 8, 9
local CPU = 0
local LARGEST_EXACT = 2 ^ 53

---@type any
local gradient_calls = ffi.cast("const int *", core.gradient_calls)
local cast, floor, tonumber, type = ffi.cast, math.floor, tonumber, type

--- During a gradient call, reads must be checked and writes counted, so both go through C.
---@param t any
---@param i any
---@return any layout  nil unless `i` is a plain position in a live vector
local function vector_layout(t, i)
  if type(i) ~= "number" or gradient_calls[0] ~= 0 then return nil end
  ---@type any
  local handle = cast(handle_pointer, t)
  local layout = handle.tensor
  if layout == nil or layout.rank ~= 1 or layout.device ~= CPU then return nil end
  if i >= 1 and i <= tonumber(layout.shape[0]) and floor(i) == i then return layout end
end

---@param value any
---@param lowest number
---@param highest number
---@return boolean
local function is_whole_within(value, lowest, highest)
  return value >= lowest and value <= highest and floor(value) == value
end

---@param t any
---@param i any
---@param value any
local function newindex(t, i, value)
  local layout = type(value) == "number" and vector_layout(t, i)
  if not layout or layout.strides[0] == 0 then return set_index(t, i, value) end
  local dtype, at = layout.dtype, (i - 1) * layout.strides[0]
  if dtype == FLOAT32 then
    layout.f32[at] = value
  elseif dtype == FLOAT64 then
    layout.f64[at] = value
  elseif dtype == INT64 and is_whole_within(value, -LARGEST_EXACT, LARGEST_EXACT) then
    layout.i64[at] = value
  elseif dtype == INT32 and is_whole_within(value, -2 ^ 31, 2 ^ 31 - 1) then
    layout.i32[at] = value
  elseif dtype == UINT8 and is_whole_within(value, 0, 255) then
    layout.u8[at] = value
  else
    return set_index(t, i, value)
  end
end

---@param methods table<string, function>
---@return function index, function newindex
return function(methods)
  local function index(t, i)
    if type(i) == "string" then return methods[i] end
    local layout = vector_layout(t, i)
    if not layout then return get_index(t, i) end
    local dtype, at = layout.dtype, (i - 1) * layout.strides[0]
    if dtype == FLOAT32 or dtype == FLOAT64 then
      local value = dtype == FLOAT32 and layout.f32[at] or layout.f64[at]
      -- LuaJIT keeps its other types in the payloads of NaNs, so a NaN from memory must not become a value.
      if value == value then return value end
    elseif dtype == INT64 then
      local value = tonumber(layout.i64[at])
      if math.abs(value --[[@as number]]) < LARGEST_EXACT then return value end
    elseif dtype == INT32 then
      return layout.i32[at]
    elseif dtype == UINT8 then
      return layout.u8[at]
    elseif dtype == BOOL then
      return layout.u8[at] ~= 0
    elseif dtype == INT16 then
      return layout.i16[at]
    elseif dtype == INT8 then
      return layout.i8[at]
    end
    return get_index(t, i)
  end
  return index, newindex
end
