-- A school of fish with one small brain, which trains a little in every frame.
local neap = require "neap"
local nn = neap.nn

local FISH, DREAMS, DREAM_FRAMES = 80, 96, 30

local brain = nn.Sequential { nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2), nn.Tanh() }
local params = brain:parameters()
local opt = neap.optim.Adam(params, { lr = 5e-4 })

--- One frame. The water jostles each fish, so that they do not all end on one spot.
---@param position neap.Tensor
---@param velocity neap.Tensor
---@param food neap.Tensor|number
---@return neap.Tensor position, neap.Tensor velocity
local function swim(position, velocity, food)
  local stroke = brain(neap.cat({ position - food, velocity }, 2))
  velocity = 0.92 * velocity + 0.08 * stroke + 0.09 * neap.randn(velocity:shape())
  return position + 0.04 * velocity, velocity
end

-- Imagined fish swim from anywhere toward food at the origin, and the brain learns from how close they come.
local dream = neap.freeze(function()
  local grads, loss = neap.grad(params, function()
    local position, velocity = neap.randn { DREAMS, 2 } * 0.6, neap.randn { DREAMS, 2 } * 0.3
    for _ = 1, DREAM_FRAMES do
      position, velocity = swim(position, velocity, 0)
    end
    return (position * position):sum(2):sqrt():mean()
  end)
  opt:step(grads)
  return loss
end)

---@class School
local school = { position = neap.randn { FISH, 2 } * 0.6, velocity = neap.zeros { FISH, 2 }, losses = {} }

local food, job = neap.zeros { 2 }, dream:start()
local state, inputs = { school.position, school.velocity }, { school.position, school.velocity, food }
local move = neap.freeze(function(...)
  local position, velocity = swim(...)
  return position:clamp(-1.5, 1.5), velocity
end, school.position, school.velocity, food)

--- Moves the fish toward the food at x, y, and trains for about that many seconds.
---@param x number
---@param y number
---@param seconds number
function school.update(x, y, seconds)
  food[1], food[2] = x, y
  move:run(inputs, state)
  if job:step(seconds) then
    school.losses[#school.losses + 1] = job:result():item()
    job:free()
    job = dream:start()
  end
end

return school
