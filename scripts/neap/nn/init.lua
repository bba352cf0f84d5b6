-- neap.nn: the functions of the runtime, and the modules made of them.
local Module = require "neap.nn.module"
local check = require "neap.check"
local ops = require "neap.ops"

local tensor, functions = ops.tensor, ops.nn

---@class neap.nn: neap.NnOps
local nn = { Module = Module }

for name, call in pairs(functions) do
  nn[name] = call
end

--- `Sequential { a, b }` runs each module, or plain function, on the result of the one before.
local Sequential = Module:extend "Sequential"
nn.Sequential = Sequential

---@param layers (neap.Module|function)[]
function Sequential:init(layers, ...)
  check.array(layers, "Sequential", "the argument")
  if select("#", ...) > 0 then check.fail "Sequential: takes one array, as in Sequential { a, b }" end
  for i, layer in ipairs(layers) do
    check.callable(layer, "Sequential", "item " .. i)
    if type(layer) == "table" and getmetatable(layer).is_class then
      check.fail("Sequential: item %d is the class %s; call it to make a module", i, layer.name)
    end
    self[i] = layer
  end
end

---@param x any
---@return any
function Sequential:forward(x)
  for i = 1, #self do
    x = self[i](x)
  end
  return x
end

local Linear = Module:extend "Linear"
nn.Linear = Linear

--- Weights start uniform within 1 / sqrt(in_features) of 0.
---@param in_features integer
---@param out_features integer
---@param options { bias: boolean?, dtype: neap.Dtype?, device: neap.Device? }?
function Linear:init(in_features, out_features, options)
  check.count(in_features, 1, "Linear", "'in_features'")
  check.count(out_features, 1, "Linear", "'out_features'")
  local settings = check.options(options, { bias = true, dtype = "float32", device = "cpu" }, "Linear")
  local made, bound = { dtype = settings.dtype, device = settings.device }, in_features ^ -0.5
  self.in_features, self.out_features = in_features, out_features
  self.weight = tensor.rand({ out_features, in_features }, made):mul_(2 * bound):sub_(bound)
  self.bias = settings.bias and tensor.rand({ out_features }, made):mul_(2 * bound):sub_(bound) or nil
end

---@param x neap.Tensor  shape {..., in_features}
---@return neap.Tensor
function Linear:forward(x)
  return functions.linear(x, self.weight, self.bias)
end

---@return string
function Linear:describe()
  return ("Linear(%d, %d)"):format(self.in_features, self.out_features)
end

local LayerNorm = Module:extend "LayerNorm"
nn.LayerNorm = LayerNorm

---@class neap.LayerNormOptions
---@field eps number?
---@field elementwise_affine boolean?
---@field bias boolean?
---@field dtype neap.Dtype?
---@field device neap.Device?

---@param size integer  of the last dimension
---@param options neap.LayerNormOptions?
function LayerNorm:init(size, options)
  check.count(size, 1, "LayerNorm", "'size'")
  local defaults = { eps = 1e-5, elementwise_affine = true, bias = true, dtype = "float32", device = "cpu" }
  local settings = check.options(options, defaults, "LayerNorm")
  local made = { dtype = settings.dtype, device = settings.device }
  self.size, self.eps = size, settings.eps
  self.weight = settings.elementwise_affine and tensor.ones({ size }, made) or nil
  self.bias = self.weight and settings.bias and tensor.zeros({ size }, made) or nil
end

---@param x neap.Tensor  shape {..., size}
---@return neap.Tensor
function LayerNorm:forward(x)
  if not self.weight and check.is_tensor(x) and x:ndim() > 0 and x:size(-1) ~= self.size then
    check.fail("LayerNorm: the last size must be %d, got shape %s", self.size, check.shape_text(x))
  end
  return functions.layer_norm(x, self.weight, self.bias, self.eps)
end

---@return string
function LayerNorm:describe()
  return ("LayerNorm(%d)"):format(self.size)
end

--- A class for an op of one tensor. The constructor's arguments, or else the defaults, follow that tensor.
---@param name string
---@param op function
---@param first any?
---@return any
local function op_module(name, op, first)
  local class = Module:extend(name)
  function class:init(a, b, ...)
    self._first, self._second = a == nil and first or a, b
    op(tensor.ones { 1, 1, 1, 1, 1, 1, 1, 1 }, self._first, self._second, ...) -- checks the arguments now
  end
  function class:forward(x)
    return op(x, self._first, self._second)
  end
  return class
end

nn.ReLU = op_module("ReLU", tensor.relu)
nn.LeakyReLU = op_module("LeakyReLU", tensor.leaky_relu)
nn.GELU = op_module("GELU", tensor.gelu)
nn.SiLU = op_module("SiLU", tensor.silu)
nn.Tanh = op_module("Tanh", tensor.tanh)
nn.Sigmoid = op_module("Sigmoid", tensor.sigmoid)
nn.Softplus = op_module("Softplus", tensor.softplus)
nn.Softmax = op_module("Softmax", tensor.softmax, -1)
nn.LogSoftmax = op_module("LogSoftmax", tensor.log_softmax, -1)
nn.Flatten = op_module("Flatten", tensor.flatten, 2)

return nn
