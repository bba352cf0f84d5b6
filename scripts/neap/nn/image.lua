-- Modules that slide a window over images of shape {n, c, h, w} or {c, h, w}.
local Module = require "neap.nn.module"
local check = require "neap.check"
local ops = require "neap.ops"
local weights = require "neap.nn.weights"
local unpack = require("neap.compat").unpack

local tensor, functions = ops.tensor, ops.nn

---@alias neap.Sizes2d integer|integer[]  one for both axes, or {h, w}

--- The dimensions of an image's height and width.
local AXES = { -2, -1 }

---@param value any
---@param least integer
---@param name string
---@param what string
---@return integer[]
local function pair(value, least, name, what)
  local sizes = type(value) == "table" and value or { value, value }
  check.that(#sizes == 2, name, what, "a number or {h, w}", value)
  check.count(sizes[1], least, name, what)
  check.count(sizes[2], least, name, what)
  return { sizes[1], sizes[2] }
end

---@param sizes integer[]
---@return string
local function pair_text(sizes)
  return sizes[1] == sizes[2] and ("%d"):format(sizes[1]) or check.sizes_text(sizes)
end

--- By padding mode: the position within 1..n that stands for `i`, and how far beyond either end `i` may be.
local BORDERS = {
  reflect = function(i, n)
    return i < 1 and 2 - i or i > n and 2 * n - i or i, n - 1
  end,
  replicate = function(i, n)
    return math.min(math.max(i, 1), n), math.huge
  end,
  circular = function(i, n)
    return (i - 1) % n + 1, n
  end,
}

local Conv2d = Module:extend "Conv2d"

---@class neap.Conv2dOptions: neap.PlaceOptions
---@field stride neap.Sizes2d?
---@field padding neap.Sizes2d|"same"|"valid"?
---@field padding_mode "zeros"|"reflect"|"replicate"|"circular"?
---@field dilation neap.Sizes2d?
---@field groups integer?
---@field bias boolean?

--- The padding before and after each axis. When "same" needs an odd amount, the larger part goes after.
---@param padding any
---@return integer[] before, integer[] after
function Conv2d:margins(padding)
  if type(padding) == "string" then check.choice(padding, { "same", "valid" }, "Conv2d", "'padding'") end
  if padding ~= "same" then
    local both = pair(padding == "valid" and 0 or padding, 0, "Conv2d", "'padding'")
    return both, both
  end
  if self.stride[1] > 1 or self.stride[2] > 1 then
    check.fail("Conv2d: padding 'same' needs a stride of 1, got %s", pair_text(self.stride))
  end
  local before, after = {}, {}
  for axis = 1, 2 do
    local total = self.dilation[axis] * (self.kernel_size[axis] - 1)
    before[axis], after[axis] = math.floor(total / 2), math.ceil(total / 2)
  end
  return before, after
end

---@param in_channels integer
---@param out_channels integer
---@param size neap.Sizes2d
---@param options neap.Conv2dOptions?
function Conv2d:init(in_channels, out_channels, size, options)
  check.count(in_channels, 1, "Conv2d", "'in_channels'")
  check.count(out_channels, 1, "Conv2d", "'out_channels'")
  local unset = check.UNSET
  local defaults =
    { stride = unset, padding = unset, padding_mode = "zeros", dilation = unset, groups = 1, bias = true }
  local settings, place = weights.options(options, defaults, "Conv2d")
  local groups = settings.groups
  check.count(groups, 1, "Conv2d", "'groups'")
  if in_channels % groups ~= 0 or out_channels % groups ~= 0 then
    check.fail("Conv2d: %d groups must divide both numbers of channels, %d and %d", groups, in_channels, out_channels)
  end
  check.choice(settings.padding_mode, { "zeros", "reflect", "replicate", "circular" }, "Conv2d", "'padding_mode'")
  self.in_channels, self.out_channels = in_channels, out_channels
  self.groups, self.padding_mode = groups, settings.padding_mode
  self.kernel_size = pair(size, 1, "Conv2d", "'size'")
  self.stride = pair(settings.stride or 1, 1, "Conv2d", "'stride'")
  self.dilation = pair(settings.dilation or 1, 1, "Conv2d", "'dilation'")
  self._before, self._after = self:margins(settings.padding or 0)
  local height, width = unpack(self.kernel_size)
  local bound = (in_channels / groups * height * width) ^ -0.5
  self.weight = weights.uniform({ out_channels, in_channels / groups, height, width }, bound, place)
  self.bias = settings.bias and weights.uniform({ out_channels }, bound, place) or nil
end

--- `x` within a border of its own pixels.
---@param x neap.Tensor
---@return neap.Tensor
function Conv2d:with_border(x)
  check.shape(x, "Conv2d", "the input", { "n", self.in_channels, "h", "w" }, { self.in_channels, "h", "w" })
  local source_of, bordered = BORDERS[self.padding_mode], x
  for axis, dim in ipairs(AXES) do
    local length, margin, sources = x:size(dim), self._after[axis], {}
    if length == 0 or margin > select(2, source_of(1, length)) then
      check.fail("Conv2d: shape %s is too small for '%s' padding of %d", check.shape_text(x), self.padding_mode, margin)
    end
    for i = 1 - self._before[axis], length + margin do
      sources[#sources + 1] = source_of(i, length)
    end
    if margin > 0 then bordered = bordered:index_select(dim, sources) end
  end
  return bordered
end

---@param x neap.Tensor
---@return neap.Tensor
function Conv2d:forward(x)
  local options = { stride = self.stride, dilation = self.dilation, groups = self.groups }
  if self.padding_mode ~= "zeros" then return functions.conv2d(self:with_border(x), self.weight, self.bias, options) end
  -- The op pads both ends alike. Where less was wanted before, its first row or column is surplus.
  options.padding = self._after
  local y = functions.conv2d(x, self.weight, self.bias, options)
  for axis, dim in ipairs(AXES) do
    if self._before[axis] < self._after[axis] then y = y:slice(dim, 2) end
  end
  return y:contiguous()
end

---@return string
function Conv2d:describe()
  return ("Conv2d(%d, %d, %s)"):format(self.in_channels, self.out_channels, pair_text(self.kernel_size))
end

---@param name string
---@param pool function
---@return any
local function pool_module(name, pool)
  local class = Module:extend(name)

  ---@param size neap.Sizes2d
  ---@param options { stride: neap.Sizes2d?, padding: neap.Sizes2d? }?
  function class:init(size, options)
    local settings = check.options(options, { stride = check.UNSET, padding = check.UNSET }, name)
    self.kernel_size = pair(size, 1, name, "'size'")
    self.stride = pair(settings.stride or size, 1, name, "'stride'")
    self.padding = pair(settings.padding or 0, 0, name, "'padding'")
    if 2 * self.padding[1] > self.kernel_size[1] or 2 * self.padding[2] > self.kernel_size[2] then
      local message = "%s: a padding of %s is more than half of the size, %s"
      check.fail(message, name, pair_text(self.padding), pair_text(self.kernel_size))
    end
  end

  function class:forward(x)
    return pool(x, self.kernel_size, { stride = self.stride, padding = self.padding })
  end

  function class:describe()
    return ("%s(%s)"):format(name, pair_text(self.kernel_size))
  end

  return class
end

local AdaptiveAvgPool2d = Module:extend "AdaptiveAvgPool2d"

---@param size neap.Sizes2d  of the result
function AdaptiveAvgPool2d:init(size)
  self.output_size = pair(size, 1, "AdaptiveAvgPool2d", "'size'")
end

--- The means of `count` windows that together cover a dimension, overlapping where they do not divide it.
---@param x neap.Tensor
---@param dim integer
---@param count integer
---@return neap.Tensor
local function window_means(x, dim, count)
  local length, means = x:size(dim), {}
  for i = 1, count do
    means[i] = x:slice(dim, math.floor((i - 1) * length / count) + 1, math.ceil(i * length / count)):mean(dim)
  end
  return tensor.stack(means, dim)
end

---@param x neap.Tensor
---@return neap.Tensor
function AdaptiveAvgPool2d:forward(x)
  check.shape(x, "AdaptiveAvgPool2d", "the input", { "n", "c", "h", "w" }, { "c", "h", "w" })
  local rows, columns = unpack(self.output_size)
  local height, width = x:size(-2) / rows, x:size(-1) / columns
  if height * width == 0 then check.fail("AdaptiveAvgPool2d: shape %s has no pixels", check.shape_text(x)) end
  if rows == 1 and columns == 1 then return x:mean(AXES, true) end
  if height % 1 == 0 and width % 1 == 0 then return functions.avg_pool2d(x, { height, width }) end
  return window_means(window_means(x, -2, rows), -1, columns)
end

---@return string
function AdaptiveAvgPool2d:describe()
  return ("AdaptiveAvgPool2d(%s)"):format(pair_text(self.output_size))
end

return {
  Conv2d = Conv2d,
  MaxPool2d = pool_module("MaxPool2d", functions.max_pool2d),
  AvgPool2d = pool_module("AvgPool2d", functions.avg_pool2d),
  AdaptiveAvgPool2d = AdaptiveAvgPool2d,
}
