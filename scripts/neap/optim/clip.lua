-- optim.clip_grad_norm.
local check = require "neap.check"
local core = require "neap.core"
local tensor = require("neap.ops").tensor
local tree = require "neap.tree"

--- Scales gradients in place so that their joint norm is at most `max`. It reads no value, so it neither waits for a
--- GPU nor interrupts a plan.
---@param grads neap.Tree
---@param max number
---@return neap.Tensor norm  from before
return function(grads, max)
  check.that(type(max) == "number" and max >= 0, "clip_grad_norm", "'max'", "a number from 0", max)
  local tensors, squares = tree.distinct_floats(grads, "clip_grad_norm", "gradient"), {}
  local device = tensors[1]:device()
  for i, grad in ipairs(tensors) do
    core.check_writable(grad, "clip_grad_norm")
    local wide = grad:dtype() == "float64" and grad or grad:cast "float32"
    squares[i] = (wide * wide):sum():to(device)
  end
  local norm = tensor.stack(squares):sum():sqrt()
  local scale = (max / (norm + 1e-6)):minimum(1)
  for _, grad in ipairs(tensors) do
    grad:mul_(scale:to(grad:device()))
  end
  return norm
end
