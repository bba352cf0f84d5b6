-- Modules that normalise: over the last dimensions of each sample, or each channel over a batch.
local Module = require "neap.nn.module"
local check = require "neap.check"
local ops = require "neap.ops"
local weights = require "neap.nn.weights"
local unpack = require("neap.compat").unpack

local tensor, functions = ops.tensor, ops.nn

--- What LayerNorm and RMSNorm share. A subclass has `normalize(x, weight, bias)`, over the last dimension.
local SampleNorm = Module:extend()

---@param name string
---@param size integer|integer[]
---@param settings table
---@param place neap.MakeOptions
function SampleNorm:set_up(name, size, settings, place)
  local shape = type(size) == "table" and { unpack(size) } or { size }
  for i = 1, math.max(#shape, 1) do
    check.count(shape[i], 1, name, "'size'")
  end
  check.between(settings.eps, 0, math.huge, name, "'eps'")
  self.normalized_shape, self.eps = shape, settings.eps
  self.weight = settings.elementwise_affine and tensor.ones(shape, place) or nil
  self.bias = self.weight and settings.bias and tensor.zeros(shape, place) or nil
end

---@param x neap.Tensor  whose last sizes are the module's
---@return neap.Tensor
function SampleNorm:forward(x)
  local shape, weight, bias = self.normalized_shape, self.weight, self.bias
  check.that(check.is_tensor(x), self.name, "the input", "a tensor", x)
  for i = 1, #shape do
    if x:ndim() < #shape or x:size(i - #shape - 1) ~= shape[i] then
      check.fail("%s: the last sizes must be %s, got shape %s", self.name, check.sizes_text(shape), check.shape_text(x))
    end
  end
  if #shape == 1 then return self:normalize(x, weight, bias) end
  return self:normalize(x:flatten(-#shape), weight and weight:flatten(), bias and bias:flatten()):reshape(x:shape())
end

---@return string
function SampleNorm:describe()
  return ("%s(%s)"):format(self.name, check.sizes_text(self.normalized_shape):sub(2, -2))
end

local LayerNorm = SampleNorm:extend "LayerNorm"

---@param size integer|integer[]  of the last dimensions
---@param options { eps: number?, elementwise_affine: boolean?, bias: boolean?, dtype: neap.Dtype?, device: string? }?
function LayerNorm:init(size, options)
  local defaults = { eps = 1e-5, elementwise_affine = true, bias = true }
  self:set_up("LayerNorm", size, weights.options(options, defaults, "LayerNorm"))
end

function LayerNorm:normalize(x, weight, bias)
  return functions.layer_norm(x, weight, bias, self.eps)
end

local RMSNorm = SampleNorm:extend "RMSNorm"

---@param size integer|integer[]  of the last dimensions
---@param options { eps: number?, elementwise_affine: boolean?, dtype: neap.Dtype?, device: neap.Device? }?
function RMSNorm:init(size, options)
  self:set_up("RMSNorm", size, weights.options(options, { eps = 1e-5, elementwise_affine = true }, "RMSNorm"))
end

function RMSNorm:normalize(x, weight)
  return functions.rms_norm(x, weight, self.eps)
end

--- A subclass has `check_input(x)`.
local BatchNorm = Module:extend()

---@class neap.BatchNormOptions: neap.PlaceOptions
---@field eps number?
---@field momentum number|false?  false gives every batch so far the same weight
---@field affine boolean?
---@field bias boolean?
---@field track_running_stats boolean?

---@param channels integer
---@param options neap.BatchNormOptions?
function BatchNorm:init(channels, options)
  local name = self.name
  check.count(channels, 1, name, "'channels'")
  local defaults = { eps = 1e-5, momentum = check.UNSET, affine = true, bias = true, track_running_stats = true }
  local settings, place = weights.options(options, defaults, name)
  self.channels, self.eps, self.momentum = channels, settings.eps, settings.momentum == nil and 0.1 or settings.momentum
  check.between(self.eps, 0, math.huge, name, "'eps'")
  check.between(self.momentum or 0, 0, 1, name, "'momentum'")
  self.weight = settings.affine and tensor.ones({ channels }, place) or nil
  self.bias = self.weight and settings.bias and tensor.zeros({ channels }, place) or nil
  if settings.track_running_stats then
    self:buffer("running_mean", tensor.zeros({ channels }, place))
    self:buffer("running_var", tensor.ones({ channels }, place))
    self:buffer("num_batches_tracked", tensor.zeros({}, { dtype = "int64", device = place.device }))
  end
end

---@param x neap.Tensor
---@return neap.Tensor
function BatchNorm:forward(x)
  self:check_input(x)
  local mean, variance = self.running_mean, self.running_var
  local updates = self.training and mean ~= nil
  -- The op's momentum is a Lua number, and reading the count would stop a plan. So for the plain average, the op
  -- only reports this batch's statistics.
  local averages = updates and not self.momentum
  if averages then
    mean, variance = mean:zeros_like(), variance:zeros_like()
  end
  local options = { training = self.training or mean == nil, momentum = self.momentum or 1, eps = self.eps }
  local y = functions.batch_norm(x, mean, variance, self.weight, self.bias, options)
  if updates then self.num_batches_tracked:add_(1) end
  if averages then
    local count = self.num_batches_tracked:cast "float64"
    self.running_mean:add_((mean - self.running_mean) / count)
    self.running_var:add_((variance - self.running_var) / count)
  end
  return y
end

---@return string
function BatchNorm:describe()
  return ("%s(%d)"):format(self.name, self.channels)
end

local BatchNorm1d = BatchNorm:extend "BatchNorm1d"

function BatchNorm1d:check_input(x)
  check.shape(x, self.name, "the input", { "n", self.channels }, { "n", self.channels, "length" })
end

local BatchNorm2d = BatchNorm:extend "BatchNorm2d"

function BatchNorm2d:check_input(x)
  check.shape(x, self.name, "the input", { "n", self.channels, "h", "w" })
end

return { LayerNorm = LayerNorm, RMSNorm = RMSNorm, BatchNorm1d = BatchNorm1d, BatchNorm2d = BatchNorm2d }
