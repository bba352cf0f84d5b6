-- A loss written in Lua, as a booster needs it: derivatives and values for each row, and a score to start from.
local check = require "neap.check"
local grad = require("neap.grad").grad
local ops = require("neap.ops").tensor

local NAME = "boost.train"
local FLOAT32_BITS, FLOAT32_MAX = 24, 2 ^ 127

---@alias neap.BoostLoss fun(scores: neap.Tensor, y: neap.Tensor): neap.Tensor

---@class neap.OwnLoss
---@field private loss neap.BoostLoss
---@field private classes integer
---@field private is_mean boolean?  of a loss that gives one number for all rows
local OwnLoss = {}
OwnLoss.__index = OwnLoss

---@param loss neap.BoostLoss
---@param classes integer
---@return neap.OwnLoss
function OwnLoss.new(loss, classes)
  return setmetatable({ loss = loss, classes = classes }, OwnLoss)
end

--- Penalties such as lambda assume a sum, so a mean must be told from one: only a sum doubles with the rows.
---@private
---@param scores neap.Tensor
---@param y neap.Tensor
---@return boolean
function OwnLoss:averages(scores, y)
  scores = ops.zeros_like(scores) + 0.375
  local ok, ratio = pcall(function()
    return self.loss(ops.cat { scores, scores }, ops.cat { y, y }):item() / self.loss(scores, y):item()
  end)
  local is_mean, is_sum = ok and math.abs(ratio - 1) < 0.01, ok and math.abs(ratio - 2) < 0.02
  if not (is_mean or is_sum) then
    check.fail("%s: cannot tell whether the loss is a sum or a mean of the rows (return one for each row)", NAME)
  end
  return is_mean
end

--- A loss for each row, or the sum of them as a scalar.
---@private
---@param scores neap.Tensor
---@param y neap.Tensor
---@return neap.Tensor
function OwnLoss:call(scores, y)
  local losses, rows = self.loss(scores, y), scores:size(1)
  check.shape(losses, NAME, "the loss's result", { rows }, { rows, self.classes }, {})
  if #losses:shape() == 2 then return losses:sum(2) end
  if #losses:shape() == 1 or rows == 0 then return losses end
  if self.is_mean == nil then self.is_mean = self:averages(scores:detach(), y) end
  return self.is_mean and losses * rows or losses
end

---@param scores neap.Tensor
---@param y neap.Tensor
---@return neap.Tensor
function OwnLoss:gradients(scores, y)
  return (grad(scores, function()
    return self:call(scores, y):sum()
  end))
end

--- Rows do not depend on one another, so a class takes one pass for the diagonal of all their hessians.
---@param scores neap.Tensor
---@param y neap.Tensor
---@return neap.Tensor gradients, neap.Tensor hessians
function OwnLoss:derivatives(scores, y)
  local gradients, diagonal = nil, {}
  for class = 1, self.classes do
    local second = grad(scores, function()
      gradients = self:gradients(scores, y)
      return (self.classes > 1 and gradients:select(2, class) or gradients):sum()
    end)
    if self.classes == 1 then return gradients, second end
    diagonal[class] = second:select(2, class)
  end
  return gradients, ops.stack(diagonal, 2)
end

---@param scores neap.Tensor
---@param rows neap.BoostRows
---@return neap.Tensor
function OwnLoss:row_losses(scores, rows)
  local losses, count = self:call(scores, rows.y), scores:size(1)
  if #losses:shape() == 1 then return losses end
  if rows.weights then check.fail("%s: validation weights need a loss that returns one for each row", NAME) end
  return (losses / count):expand { count }
end

--- The one score that is best for all rows, by bisection of the slope; or 0 if there is none.
---@param rows neap.BoostRows
---@param sum_over_ranks fun(compute: fun(): neap.Tensor): number
---@return number
function OwnLoss:best_constant(rows, sum_over_ranks)
  ---@param score number
  local function slope(score)
    return sum_over_ranks(function()
      local scores = ops.full({ rows.x:size(1) }, score, { dtype = "float32", device = rows.x:device() })
      local gradients = self:gradients(scores, rows.y):cast "float64"
      return (rows.weights and gradients * rows.weights or gradients):sum()
    end)
  end
  local at_zero = slope(0)
  if at_zero == 0 or at_zero ~= at_zero then return 0 end
  local near, far = 0, at_zero < 0 and 1 or -1
  local at_far = slope(far)
  while at_far * at_zero > 0 and math.abs(far) < FLOAT32_MAX do
    near, far = far, 2 * far
    at_far = slope(far)
  end
  if not (at_far * at_zero <= 0) then return 0 end
  for _ = 1, FLOAT32_BITS do
    local middle = (near + far) / 2
    if slope(middle) * at_zero > 0 then
      near = middle
    else
      far = middle
    end
  end
  return far
end

return OwnLoss
