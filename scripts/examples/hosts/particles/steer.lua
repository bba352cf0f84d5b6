-- The script of simulation.c: learns to steer the particles to the centre. Edit it while the simulation runs.
local neap = require "neap"
local nn = neap.nn

local RATE, LOOK_AHEAD = 3e-3, 20

-- The host hands each version of this file the same table, so the weights and the optimizer's moments live on.
local kept = ...
kept.policy = kept.policy or nn.Sequential { nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2), nn.Tanh() }
local policy, params = kept.policy, kept.policy:parameters()
kept.opt = kept.opt or neap.optim.Adam(params)
kept.opt.lr = RATE
print(("loaded after %d steps of training"):format(kept.opt:state().step:item()))

--- How far out the particles would be, some frames from now. It follows the host's own rule of motion.
---@param position neap.Tensor
---@param velocity neap.Tensor
---@return neap.Tensor
local function future_distance(position, velocity)
  for _ = 1, LOOK_AHEAD do
    velocity = 0.9 * velocity + 0.1 * policy(neap.cat({ position, velocity }, 2))
    position = position + 0.05 * velocity
  end
  return (position * position):mean()
end

local update = neap.compile(function(particles)
  kept.opt:step((neap.grad(params, future_distance, particles:slice(2, 1, 2), particles:slice(2, 3, 4))))
  particles:slice(2, 5, 6):copy_(policy(particles:slice(2, 1, 4)))
end)

---@param particles neap.Tensor  the host's memory, until this returns: position, velocity and thrust in each row
return function(particles)
  update(particles)
end
