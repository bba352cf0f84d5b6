-- Fills in the metatable of tensors. Returns the methods, which are also functions of the module.
local access = require "neap.access"
local check = require "neap.check"
local core = require "neap.core"
local ops = require "neap.ops"

local methods, meta = ops.methods, core.metatable

for name in ("shape size ndim numel dtype device item totable get set keep free readback"):gmatch "%S+" do
  methods[name] = core[name]
end

--- An empty or expanded tensor can be of any length.
local MOST_PIECES = 16777216

--- Copies of consecutive pieces along `dim`; the last may be shorter.
---@param t neap.Tensor
---@param size integer
---@param dim integer?  default 1
---@return neap.Tensor[]
function methods.split(t, size, dim)
  dim = dim or 1
  check.that(check.is_tensor(t), "split", "'t'", "a tensor", t)
  check.count(size, 1, "split", "'size'")
  if type(dim) ~= "number" or dim % 1 ~= 0 or dim == 0 or math.abs(dim) > t:ndim() then
    local message = "split: dimension %s is outside 1..%d for shape %s (positions start at 1)"
    check.fail(message, core.describe(dim), t:ndim(), check.shape_text(t))
  end
  local pieces, length = {}, t:size(dim)
  if length / size > MOST_PIECES then
    check.fail("split: shape %s would give more than %d pieces", check.shape_text(t), MOST_PIECES)
  end
  for first = 1, math.max(length, 1), size do
    local view = t:slice(dim, first, math.min(first + size - 1, length))
    pieces[#pieces + 1] = view:clone()
    view:free()
  end
  return pieces
end

for _, name in ipairs { "add", "sub", "mul", "div", "pow", "mod" } do
  meta["__" .. name] = methods[name]
end

meta.__idiv = methods.floor_div

-- Lua passes the operand twice.
function meta.__unm(t)
  return (methods.neg(t))
end

function meta.__lt()
  check.fail "compare: Lua's < and > cannot give a tensor (use lt, le, gt or ge, or compare item())"
end

meta.__le = meta.__lt
meta.__eq = core.same_object
meta.__len = core.length
meta.__gc = core.finalize
meta.__tostring = require "neap.format"
meta.__index, meta.__newindex = access(methods)
-- The accessors trust that they are given a tensor, so scripts must not be able to call them otherwise.
meta.__metatable = "neap.Tensor"

return methods
