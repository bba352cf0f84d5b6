-- Learns to balance a pole on a cart with REINFORCE: play, then make the actions that did better than usual more
-- likely. The physics and the goal are those of CartPole-v1.
-- Usage: neap cart_pole.lua [SEED]
local neap = require "neap"
local nn, optim = neap.nn, neap.optim

local GRAVITY, CART_MASS, POLE_MASS, HALF_POLE, FORCE, SECONDS_PER_STEP = 9.8, 1, 0.1, 0.5, 10, 0.02
local MAX_POSITION, MAX_ANGLE, MAX_STEPS = 2.4, math.rad(12), 500
local GOAL, GOAL_EPISODES = 475, 100
local MAX_UPDATES, EPISODES_PER_UPDATE, DISCOUNT = 200, 20, 0.99

---@alias CartState number[]  position, speed, angle, spin

---@param state CartState
---@param action integer  1 pushes left, 2 right
---@return CartState? next_state  nil if the pole has fallen or the cart has left the track
local function advance(state, action)
  local position, speed, angle, spin = state[1], state[2], state[3], state[4]
  local sin, cos, mass = math.sin(angle), math.cos(angle), CART_MASS + POLE_MASS
  local push = ((action == 1 and -FORCE or FORCE) + POLE_MASS * HALF_POLE * spin ^ 2 * sin) / mass
  local spin_change = (GRAVITY * sin - cos * push) / (HALF_POLE * (4 / 3 - POLE_MASS * cos ^ 2 / mass))
  local speed_change = push - POLE_MASS * HALF_POLE * spin_change * cos / mass
  position, angle = position + SECONDS_PER_STEP * speed, angle + SECONDS_PER_STEP * spin
  if math.abs(position) > MAX_POSITION or math.abs(angle) > MAX_ANGLE then return nil end
  return { position, speed + SECONDS_PER_STEP * speed_change, angle, spin + SECONDS_PER_STEP * spin_change }
end

neap.seed(tonumber(arg[1]) or 1)
local policy = nn.Sequential { nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2) }
local params = policy:parameters()
local opt = optim.Adam(params, { lr = 0.02 })

---@alias Episode { states: CartState[], actions: integer[] }

--- Each step earns a reward of 1, so an episode's reward is its length.
---@return Episode
local function play()
  local episode, state = { states = {}, actions = {} }, (neap.rand { 4 } * 0.1 - 0.05):totable()
  while state and #episode.actions < MAX_STEPS do
    local action = policy(neap.tensor(state)):softmax(1):multinomial(1):item()
    table.insert(episode.states, state)
    table.insert(episode.actions, action)
    state = advance(state, action)
  end
  return episode
end

---@param episodes Episode[]
local function learn(episodes)
  local states, actions, returns = {}, {}, {}
  for _, episode in ipairs(episodes) do
    local length = #episode.actions
    for step = 1, length do
      -- The discounted rewards to come. An episode that only ran out of time counts as going on forever.
      local steps_left = length == MAX_STEPS and math.huge or length - step + 1
      table.insert(returns, (1 - DISCOUNT ^ steps_left) / (1 - DISCOUNT))
      table.insert(states, episode.states[step])
      table.insert(actions, { episode.actions[step] })
    end
  end
  local outcomes = neap.tensor(returns)
  local advantages = (outcomes - outcomes:mean()) / (outcomes:std() + 1e-3)
  local grads = neap.grad(params, function()
    local log_chances = policy(neap.tensor(states)):log_softmax(2):gather(2, actions):squeeze(2)
    return -(log_chances * advantages):mean()
  end)
  optim.clip_grad_norm(grads, 1)
  opt:step(grads)
end

local rewards, means, recent = {}, {}, 0
local bar = neap.progress(MAX_UPDATES, "updates")
for update = 1, MAX_UPDATES do
  local episodes = {}
  for i = 1, EPISODES_PER_UPDATE do
    episodes[i] = play()
    table.insert(rewards, #episodes[i].actions)
  end
  recent = neap.tensor(rewards):slice(1, -math.min(#rewards, GOAL_EPISODES)):mean():item()
  means[update] = recent
  bar:step(("mean reward %.0f"):format(recent))
  if recent >= GOAL and #rewards >= GOAL_EPISODES then break end
  learn(episodes)
end
bar:finish()

neap.plot(means, { title = ("mean reward of the last %d episodes, by update"):format(GOAL_EPISODES) })
print(("%s after %d episodes: mean reward %.1f"):format(recent >= GOAL and "solved" or "not solved", #rewards, recent))
