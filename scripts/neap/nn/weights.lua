-- The first values of a module's tensors.
local check = require "neap.check"
local tensor = require("neap.ops").tensor

local weights = {}

---@class neap.PlaceOptions
---@field dtype neap.Dtype?
---@field device neap.Device?

--- `check.options` for a module that has tensors, and so also takes `dtype` and `device`.
---@param given table?
---@param defaults table
---@param name string
---@return table settings, neap.MakeOptions place
function weights.options(given, defaults, name)
  defaults.dtype, defaults.device = "float32", "cpu"
  local settings = check.options(given, defaults, name)
  check.float_dtype(settings.dtype, name, "'dtype'")
  check.choice(settings.device, { "cpu", "cuda" }, name, "'device'")
  return settings, { dtype = settings.dtype, device = settings.device }
end

--- Halves are drawn as float32, since scaling their own few values would leave gaps and a bias.
---@param place neap.MakeOptions
---@return neap.MakeOptions
local function for_drawing(place)
  return { dtype = place.dtype == "float64" and "float64" or "float32", device = place.device }
end

--- Within `bound` of 0.
---@param shape integer[]
---@param bound number
---@param place neap.MakeOptions
---@return neap.Tensor
function weights.uniform(shape, bound, place)
  return tensor.rand(shape, for_drawing(place)):mul_(2 * bound):sub_(bound):cast(place.dtype)
end

---@param shape integer[]
---@param deviation number
---@param place neap.MakeOptions
---@return neap.Tensor
function weights.normal(shape, deviation, place)
  return tensor.randn(shape, for_drawing(place)):mul_(deviation):cast(place.dtype)
end

return weights
