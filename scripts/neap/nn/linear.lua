-- nn.Linear.
local Module = require "neap.nn.module"
local check = require "neap.check"
local functions = require("neap.ops").nn
local weights = require "neap.nn.weights"

local Linear = Module:extend "Linear"

--- Weights start uniform within 1 / sqrt(in_features) of 0.
---@param in_features integer
---@param out_features integer
---@param options { bias: boolean?, dtype: neap.Dtype?, device: neap.Device? }?
function Linear:init(in_features, out_features, options)
  check.count(in_features, 1, "Linear", "'in_features'")
  check.count(out_features, 1, "Linear", "'out_features'")
  local settings, place = weights.options(options, { bias = true }, "Linear")
  local bound = in_features ^ -0.5
  self.in_features, self.out_features = in_features, out_features
  self.weight = weights.uniform({ out_features, in_features }, bound, place)
  self.bias = settings.bias and weights.uniform({ out_features }, bound, place) or nil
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

return { Linear = Linear }
