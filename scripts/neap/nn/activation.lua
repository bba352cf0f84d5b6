-- Modules that have no tensors of their own: activations, Flatten, Identity and Dropout.
local Module = require "neap.nn.module"
local check = require "neap.check"
local ops = require "neap.ops"

local tensor = ops.tensor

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

local Identity = Module:extend "Identity"

---@param x any
---@return any
function Identity:forward(x) -- luacheck: ignore 212
  return x
end

local Dropout = Module:extend "Dropout"

---@param p number?  the share of elements to drop; default 0.5
function Dropout:init(p)
  if p ~= nil then check.between(p, 0, 1, "Dropout", "'p'") end
  self.p = p or 0.5
end

---@param x neap.Tensor
---@return neap.Tensor
function Dropout:forward(x)
  check.that(check.is_tensor(x), "Dropout", "the input", "a tensor", x)
  return self.training and self.p > 0 and ops.nn.dropout(x, self.p) or x
end

---@return string
function Dropout:describe()
  return ("Dropout(%g)"):format(self.p)
end

return {
  ReLU = op_module("ReLU", tensor.relu),
  LeakyReLU = op_module("LeakyReLU", tensor.leaky_relu),
  GELU = op_module("GELU", tensor.gelu),
  SiLU = op_module("SiLU", tensor.silu),
  Tanh = op_module("Tanh", tensor.tanh),
  Sigmoid = op_module("Sigmoid", tensor.sigmoid),
  Softplus = op_module("Softplus", tensor.softplus),
  Softmax = op_module("Softmax", tensor.softmax, -1),
  LogSoftmax = op_module("LogSoftmax", tensor.log_softmax, -1),
  Flatten = op_module("Flatten", tensor.flatten, 2),
  Identity = Identity,
  Dropout = Dropout,
}
