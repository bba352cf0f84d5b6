-- A loss written in Lua, as a booster needs it: derivatives and values for each row, and a score to start from.
local check = require "neap.check"
local grad = require("neap.grad").grad
local ops = require("neap.ops").tensor

local NAME = "boost.train"
local PROBED_ROWS, FLOAT32_BITS, FARTHEST = 64, 24, 2 ^ 100

---@alias neap.BoostLoss fun(scores: neap.Tensor, y: neap.Tensor): neap.Tensor

---@class neap.OwnLoss
---@field private loss neap.BoostLoss
---@field private classes integer
---@field private training neap.BoostRows
---@field private team neap.BoostTeam
---@field private reach number  where the last search along straight slopes ended
---@field private is_mean boolean?  of a loss that gives one number for all rows
local OwnLoss = {}
OwnLoss.__index = OwnLoss

---@param loss neap.BoostLoss
---@param classes integer
---@param training neap.BoostRows
---@param team neap.BoostTeam
---@return neap.OwnLoss
function OwnLoss.new(loss, classes, training, team)
  return setmetatable({ loss = loss, classes = classes, training = training, team = team, reach = 1.0 }, OwnLoss)
end

--- Penalties such as lambda assume a sum, so a mean must be told from one: only a sum doubles with the rows.
---@private
---@param scores neap.Tensor
---@param y neap.Tensor
---@return boolean
function OwnLoss:averages(scores, y)
  local count = math.min(#scores, PROBED_ROWS)
  scores, y = ops.zeros_like(scores:slice(1, 1, count)) + 0.375, y:slice(1, 1, count)
  local ok, ratio = pcall(function()
    return self.loss(ops.cat { scores, scores }, ops.cat { y, y }):item() / self.loss(scores, y):item()
  end)
  local is_mean, is_sum = ok and math.abs(ratio - 1) < 0.01, ok and math.abs(ratio - 2) < 0.02
  if not (is_mean or is_sum) then
    local message = "%s: cannot tell whether the loss is a sum or a mean of the rows (return one for each row)%s"
    check.fail(message, NAME, ok and "" or ": " .. tostring(ratio))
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

---@private
---@param scores neap.Tensor
---@return neap.Tensor
function OwnLoss:gradients(scores)
  return (grad(scores, function()
    return self:call(scores, self.training.y):sum()
  end))
end

--- Rows do not depend on one another, so a class takes one pass for the diagonal of all their hessians.
---@private
---@param scores neap.Tensor
---@return neap.Tensor gradients, neap.Tensor hessians
function OwnLoss:differentiate(scores)
  local gradients, diagonal = scores, {}
  for class = 1, self.classes do
    local second = grad(scores, function()
      gradients = self:gradients(scores)
      return (self.classes > 1 and gradients:select(2, class) or gradients):sum()
    end)
    if self.classes == 1 then return gradients, second end
    diagonal[class] = second:select(2, class)
  end
  return gradients, ops.stack(diagonal, 2)
end

--- The weighted sum, over the training rows of all ranks, of what `compute` gives in the shape of the scores.
---@private
---@param compute fun(): neap.Tensor
---@return number
function OwnLoss:total(compute)
  return self.team.add_up(self.team.guard(function()
    local terms, weights = compute():cast "float64", self.training.weights
    if self.classes > 1 then terms = terms:sum(2) end
    return (weights and terms * weights or terms):sum()
  end))
end

--- The greatest power of two that passes a test which small numbers pass and large ones fail.
---@param first number  to try
---@param passes fun(x: number): boolean
---@return number
local function greatest_passing(first, passes)
  local x = first
  while x < FARTHEST and passes(2 * x) do
    x = 2 * x
  end
  if x > first then return x end
  while x > 1 / FARTHEST and not passes(x) do
    x = x / 2
  end
  return x
end

--- Newton's step has no bound where the loss is straight or concave. Such rows get the curvature of a parabola that
--- loses half of their slope as soon as the loss does.
---@param scores neap.Tensor
---@return neap.Tensor gradients, neap.Tensor hessians
function OwnLoss:derivatives(scores)
  local gradients, hessians = self.team.guard(self.differentiate, self, scores)
  local is_straight, direction = scores, scores
  local straight = self:total(function()
    is_straight = hessians:le(0):logical_and(gradients)
    return is_straight
  end)
  if straight == 0 or straight ~= straight then return gradients, hessians end
  local slope = self:total(function()
    direction = gradients * is_straight
    return direction ^ 2
  end)
  self.reach = greatest_passing(self.reach, function(step)
    return slope / 2 < self:total(function()
      return self:gradients(scores - direction * step) * direction
    end)
  end)
  local share = straight / self:total(function()
    return ops.ones_like(scores)
  end)
  -- With this scale a loss that is straight throughout has hessians of 1, for lambda and min_child_weight.
  local curvature = 1 / (2 * self.reach)
  local scale = 1 / (1 - share + share * curvature)
  return self.team.guard(function()
    return gradients * scale, ops.where(is_straight, curvature, hessians) * scale
  end)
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
---@return number
function OwnLoss:best_constant()
  local x = self.training.x
  ---@param score number
  local function slope(score)
    return self:total(function()
      return self:gradients(ops.full({ x:size(1) }, score, { dtype = "float32", device = x:device() }))
    end)
  end
  local at_zero = slope(0)
  if at_zero == 0 or at_zero ~= at_zero then return 0 end
  local sign = at_zero < 0 and 1 or -1
  ---@param distance number
  local function descends(distance)
    return slope(sign * distance) * sign < 0
  end
  local near = greatest_passing(1.0, descends)
  if near >= FARTHEST then return 0 end
  local step = near
  for _ = 1, FLOAT32_BITS do
    step = step / 2
    if descends(near + step) then near = near + step end
  end
  return sign * (near + step)
end

return OwnLoss
