-- Optimizers. Their options and their arithmetic are PyTorch's; the update itself is one op of the runtime.
local check = require "neap.check"
local core = require "neap.core"
local ops = require "neap.ops"
local plan_rate = require "neap.optim.rate"
local state = require "neap.state"
local tree = require "neap.tree"
local unpack = require("neap.compat").unpack

---@class neap.Optimizer
---@field lr number  may be changed between steps
---@field initial_lr number?  what `lr` was when it got its first schedule
---@field package name string
---@field package params neap.Tensor[]  each distinct tensor once
---@field package paths any[][]  the keys that lead to each
---@field package moments table<string, neap.Tensor[]>  by kind, a tensor for each parameter
---@field package steps neap.Tensor
---@field package rate number  what `lr` reads and writes
---@field package live_rate neap.Tensor  the same, for frozen plans to read
---@field package is_frozen boolean  whether any plan does
---@field package update fun(self: neap.Optimizer, grads: neap.Tensor[], rate: number|neap.Tensor)
local Optimizer = {}

function Optimizer.__index(self, key)
  if key == "lr" then return rawget(self, "rate") end
  return Optimizer[key]
end

---@param self neap.Optimizer
---@param value any
local function check_rate(self, value)
  check.that(type(value) == "number" and value >= 0, self.name, "'lr'", "a number from 0", value)
end

--- A bad rate raises at the next step, or at once if that may be a plan's, which checks nothing.
function Optimizer.__newindex(self, key, value)
  if key ~= "lr" then return rawset(self, key, value) end
  if self.is_frozen then check_rate(self, value) end
  if type(value) == "number" then self.live_rate:fill_(value) end
  rawset(self, "rate", value)
end

--- Halves get float32 moments, since squared gradients would underflow. All state is kept, so that it
--- outlives a scope around the constructor.
---@param name string
---@param root neap.Tree
---@param options table
---@param moment_kinds string[]
---@param update fun(self: neap.Optimizer, grads: neap.Tensor[], rate: number|neap.Tensor)
---@return neap.Optimizer
local function new_optimizer(name, root, options, moment_kinds, update)
  for key, value in pairs(options) do
    check.that(type(value) ~= "number" or value >= 0, name, "'" .. key .. "'", "0 or more", value)
  end
  local self = setmetatable({ name = name, rate = options.lr, update = update, is_frozen = false }, Optimizer)
  self.params, self.paths = tree.distinct_floats(root, name, "parameter")
  self.steps, self.moments = ops.tensor.zeros({}, { dtype = "int64", device = self.params[1]:device() }):keep(), {}
  self.live_rate = ops.tensor.full({}, options.lr, { dtype = "float64", device = self.steps:device() }):keep()
  for _, kind in ipairs(moment_kinds) do
    self.moments[kind] = {}
    for i, param in ipairs(self.params) do
      self.moments[kind][i] = param:zeros_like({ dtype = param:dtype() == "float64" and "float64" or "float32" }):keep()
    end
  end
  return self
end

--- The op knows parameters only by their place, so this finds the one at fault and names it.
---@param self neap.Optimizer
---@param grads neap.Tensor[]
local function explain_mismatch(self, grads)
  for i, param in ipairs(self.params) do
    local wanted, found = check.shape_text(param), check.shape_text(grads[i])
    if wanted ~= found or not grads[i]:dtype():find "float" then
      local message = "%s: the gradient of '%s' must be a float tensor of shape %s, got %s of shape %s"
      check.fail(message, self.name, tree.path_name(self.paths[i]), wanted, grads[i]:dtype(), found)
    end
  end
end

--- For parameters that their module has moved. The step count goes last, since it shows that all has been moved.
---@param self neap.Optimizer
---@param device neap.Device
local function follow_parameters(self, device)
  for _, tensors in pairs(self.moments) do
    for _, t in ipairs(tensors) do
      core.rebind(t, t:to(device))
    end
  end
  core.rebind(self.live_rate, self.live_rate:to(device))
  core.rebind(self.steps, self.steps:to(device))
end

--- Updates the parameters in place.
---@param grads neap.Tree  in the structure of the parameters
function Optimizer:step(grads)
  check.method(getmetatable(self) == Optimizer, "step")
  check_rate(self, self.rate)
  local list = core.new_table(#self.paths, 0)
  for i, path in ipairs(self.paths) do
    local grad = tree.follow(grads, path)
    if not check.is_tensor(grad) then
      check.that(false, self.name, ("the gradient of '%s'"):format(tree.path_name(path)), "a tensor", grad)
    end
    list[i] = grad
  end
  local device = self.params[1]:device()
  local freezing = core.is_freezing()
  if device ~= self.steps:device() then
    if freezing then
      check.fail("%s: its parameters have moved, so it must take one step before it is frozen", self.name)
    end
    follow_parameters(self, device)
  end
  self.is_frozen = self.is_frozen or freezing
  local ok, failure = pcall(self.update, self, list, freezing and self.live_rate or self.rate)
  if not ok then
    explain_mismatch(self, list)
    error((tostring(failure):gsub("%l+_step:", self.name .. ":", 1)), 0)
  end
end

---@param self neap.Optimizer
---@return table<string, neap.Tensor>
local function live_state(self)
  local live = { step = self.steps }
  for kind, tensors in pairs(self.moments) do
    for i, t in ipairs(tensors) do
      live[tree.path_name { kind, unpack(self.paths[i]) }] = t
    end
  end
  return live
end

--- A copy of the step count, the learning rate and the moments, as a flat table of tensors.
---@return table<string, neap.Tensor>
function Optimizer:state()
  check.method(getmetatable(self) == Optimizer, "state")
  local saved = state.snapshot(live_state(self))
  saved.lr = core.tensor(self.lr, { dtype = "float64" })
  return saved
end

---@type neap.LoadPlanner
local function plan_load(load, self, saved)
  check.method(getmetatable(self) == Optimizer, "load_state")
  state.check_not_negative(saved, { "step", "lr" })
  local live = live_state(self)
  live.lr = core.tensor(0, { dtype = "float64" })
  plan_rate(load, self, state.plan_copies(load, live, saved).lr:item())
end

---@param saved table<string, neap.Tensor>
function Optimizer:load_state(saved)
  state.restore(plan_load, self, saved)
end
state.planners[Optimizer.load_state] = plan_load

---@class neap.Optimizers
local optim = {}

---@param params neap.Tree
---@param options { lr: number?, momentum: number?, nesterov: boolean?, weight_decay: number? }?
---@return neap.Optimizer
function optim.SGD(params, options)
  local o = check.options(options, { lr = 1e-3, momentum = 0, nesterov = false, weight_decay = 0 }, "SGD")
  if o.nesterov and o.momentum == 0 then check.fail "SGD: 'nesterov' needs a 'momentum' above 0" end
  return new_optimizer("SGD", params, o, o.momentum ~= 0 and { "momentum_buffer" } or {}, function(self, grads, rate)
    local velocities = self.moments.momentum_buffer or {}
    ops.optim.sgd_step(rate, self.steps, self.params, grads, velocities, o.momentum, o.weight_decay, o.nesterov)
  end)
end

---@alias neap.AdamOptions { lr: number?, betas: number[]?, eps: number?, weight_decay: number? }

---@param name string
---@param params neap.Tree
---@param options neap.AdamOptions?
---@param decoupled boolean
---@return neap.Optimizer
local function adam(name, params, options, decoupled)
  local defaults = { lr = 1e-3, betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = decoupled and 1e-2 or 0 }
  local o = check.options(options, defaults, name)
  if #o.betas > 2 then check.fail("%s: 'betas' must be two numbers, got %d", name, #o.betas) end
  for i = 1, 2 do
    local beta = o.betas[i]
    check.that(type(beta) == "number" and beta >= 0 and beta < 1, name, "beta " .. i, "in [0, 1)", beta)
  end
  local beta1, beta2, step = o.betas[1], o.betas[2], ops.optim.adam_step
  return new_optimizer(name, params, o, { "exp_avg", "exp_avg_sq" }, function(self, grads, rate)
    local first, second = self.moments.exp_avg, self.moments.exp_avg_sq
    step(rate, self.steps, self.params, grads, first, second, beta1, beta2, o.eps, o.weight_decay, decoupled)
  end)
end

---@param params neap.Tree
---@param options neap.AdamOptions?
---@return neap.Optimizer
function optim.Adam(params, options)
  return adam("Adam", params, options, false)
end

--- Adam whose weight decay shrinks the parameters directly, instead of adding to the gradient.
---@param params neap.Tree
---@param options neap.AdamOptions?
---@return neap.Optimizer
function optim.AdamW(params, options)
  return adam("AdamW", params, options, true)
end

---@class neap.RMSpropOptions
---@field lr number?
---@field alpha number?
---@field eps number?
---@field weight_decay number?
---@field momentum number?
---@field centered boolean?

---@param params neap.Tree
---@param options neap.RMSpropOptions?
---@return neap.Optimizer
function optim.RMSprop(params, options)
  local defaults = { lr = 1e-2, alpha = 0.99, eps = 1e-8, weight_decay = 0, momentum = 0, centered = false }
  local o = check.options(options, defaults, "RMSprop")
  check.between(o.alpha, 0, 1, "RMSprop", "'alpha'")
  local kinds, step = { "square_avg" }, ops.optim.rmsprop_step
  if o.momentum ~= 0 then kinds[#kinds + 1] = "momentum_buffer" end
  if o.centered then kinds[#kinds + 1] = "grad_avg" end
  local alpha, eps, decay, momentum, centered = o.alpha, o.eps, o.weight_decay, o.momentum, o.centered
  return new_optimizer("RMSprop", params, o, kinds, function(self, grads, rate)
    local moments = self.moments
    local squares, velocities, means = moments.square_avg, moments.momentum_buffer or {}, moments.grad_avg or {}
    step(rate, self.steps, self.params, grads, squares, velocities, means, alpha, eps, decay, momentum, centered)
  end)
end

return optim
