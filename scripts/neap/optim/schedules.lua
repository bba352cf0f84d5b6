-- Learning-rate schedules, with PyTorch's values. Each sets `opt.lr`, so frozen plans follow it.
local check = require "neap.check"
local core = require "neap.core"
local plan_rate = require "neap.optim.rate"
local state = require "neap.state"
local unpack = require("neap.compat").unpack

--- The rate after `epoch` steps. Most rules change the `current` rate instead of replacing it, so that two
--- schedules, or a schedule and the script, can share an optimizer.
---@alias neap.RateRule fun(epoch: integer, current: number, base: number): number

---@class neap.Schedule
---@field last_epoch integer  the steps so far
---@field package name string
---@field package opt neap.Optimizer
---@field package base_lr number
---@field package rule neap.RateRule?
---@field package saved table<string, neap.Dtype>  the fields that make up its state
---@field package observe fun(self: neap.Schedule, metric: any): number
---@field [string] any
local Schedule = {}
Schedule.__index = Schedule

local BETWEEN_RUNS = "use the schedule between runs, and the plan will follow opt.lr"

---@param opt any
---@param name string
local function check_optimizer(opt, name)
  check.that(type(opt) == "table" and type(opt.lr) == "number", name, "the first argument", "an optimizer", opt)
  check.not_freezing(name, BETWEEN_RUNS)
end

--- Sets the rate for step 0.
---@param name string
---@param opt neap.Optimizer
---@param rule neap.RateRule
---@param first_rate number?  what the rule starts from, if not the optimizer's rate
---@return neap.Schedule
local function new_schedule(name, opt, rule, first_rate)
  local base = first_rate or opt.initial_lr or opt.lr
  opt.lr = rule(0, first_rate or opt.lr, base)
  opt.initial_lr = base
  local saved = { last_epoch = "int64", base_lr = "float64" }
  return setmetatable({ name = name, opt = opt, rule = rule, base_lr = base, last_epoch = 0, saved = saved }, Schedule)
end

--- Moves on by one step, and sets the optimizer's rate.
---@param metric number|neap.Tensor?  only for ReduceLROnPlateau
function Schedule:step(metric)
  check.method(getmetatable(self) == Schedule, "step")
  check.not_freezing(self.name, BETWEEN_RUNS)
  check.that(type(self.opt.lr) == "number", self.name, "the optimizer's 'lr'", "a number", self.opt.lr)
  if self.rule and metric ~= nil then check.fail("%s: step takes no argument", self.name) end
  self.opt.lr = self.rule and self.rule(self.last_epoch + 1, self.opt.lr, self.base_lr) or self:observe(metric)
  self.last_epoch = self.last_epoch + 1
end

--- Its counters and the optimizer's rate, as a flat table of scalar tensors.
---@return table<string, neap.Tensor>
function Schedule:state()
  check.method(getmetatable(self) == Schedule, "state")
  local tensors = { lr = core.tensor(self.opt.lr, { dtype = "float64" }) }
  for field, dtype in pairs(self.saved) do
    tensors[field] = core.tensor(self[field], { dtype = dtype })
  end
  return tensors
end

---@type neap.LoadPlanner
local function plan_load(load, self, saved)
  check.method(getmetatable(self) == Schedule, "load_state")
  check.not_freezing(self.name, BETWEEN_RUNS)
  state.check_not_negative(saved, { "lr", "base_lr", "last_epoch", "num_bad_epochs", "cooldown_counter" })
  local staged = state.plan_copies(load, self:state(), saved)
  for field in pairs(self.saved) do
    local value = staged[field]:item()
    if type(value) ~= "number" or value ~= value then
      check.fail("load_state: '%s' cannot be %s", field, tostring(value))
    end
    state.plan_field(load, self, field, value)
  end
  plan_rate(load, self.opt, staged.lr:item())
end

--- Also sets the optimizer's rate, so the two may be loaded in either order.
---@param saved table<string, neap.Tensor>
function Schedule:load_state(saved)
  state.restore(plan_load, self, saved)
end
state.planners[Schedule.load_state] = plan_load

---@class neap.Schedules
local schedules = {}

--- Multiplies the rate by `gamma` as often as `count(epoch)` says.
---@param name string
---@param opt neap.Optimizer
---@param gamma any
---@param count fun(epoch: integer): integer
---@return neap.Schedule
local function decay(name, opt, gamma, count)
  check.between(gamma, 0, math.huge, name, "'gamma'")
  return new_schedule(name, opt, function(epoch, current)
    return current * gamma ^ count(epoch)
  end)
end

---@param opt neap.Optimizer
---@param step_size integer
---@param options { gamma: number? }?
---@return neap.Schedule
function schedules.StepLR(opt, step_size, options)
  check_optimizer(opt, "StepLR")
  check.count(step_size, 1, "StepLR", "'step_size'")
  return decay("StepLR", opt, check.options(options, { gamma = 0.1 }, "StepLR").gamma, function(epoch)
    return epoch > 0 and epoch % step_size == 0 and 1 or 0
  end)
end

---@param opt neap.Optimizer
---@param milestones integer[]
---@param options { gamma: number? }?
---@return neap.Schedule
function schedules.MultiStepLR(opt, milestones, options)
  check_optimizer(opt, "MultiStepLR")
  check.array(milestones, "MultiStepLR", "'milestones'")
  local counts = {}
  for i, epoch in ipairs(milestones) do
    check.count(epoch, 0, "MultiStepLR", "milestone " .. i)
    counts[epoch] = (counts[epoch] or 0) + 1
  end
  return decay("MultiStepLR", opt, check.options(options, { gamma = 0.1 }, "MultiStepLR").gamma, function(epoch)
    return counts[epoch] or 0
  end)
end

---@param opt neap.Optimizer
---@param gamma number
---@return neap.Schedule
function schedules.ExponentialLR(opt, gamma)
  check_optimizer(opt, "ExponentialLR")
  return decay("ExponentialLR", opt, gamma, function(epoch)
    return math.min(epoch, 1)
  end)
end

--- Falls from 1 to 0 as `progress` goes from 0 to 1.
---@param progress number
---@return number
local function cosine(progress)
  return (1 + math.cos(math.pi * progress)) / 2
end

---@param opt neap.Optimizer
---@param steps integer  to reach `eta_min`, after which the rate rises again
---@param options { eta_min: number? }?
---@return neap.Schedule
function schedules.CosineAnnealingLR(opt, steps, options)
  local name = "CosineAnnealingLR"
  check_optimizer(opt, name)
  check.count(steps, 1, name, "'steps'")
  local lowest = check.options(options, { eta_min = 0 }, name).eta_min
  check.between(lowest, 0, math.huge, name, "'eta_min'")
  return new_schedule(name, opt, function(epoch, current, base)
    if epoch == 0 then return current end
    local height = cosine(epoch / steps)
    -- At the bottom of the curve there is nothing left to scale.
    if (epoch - 1) % (2 * steps) == steps then return current + (base - lowest) * height end
    return lowest + (current - lowest) * height / cosine((epoch - 1) / steps)
  end)
end

--- A warm-up, with the defaults.
---@param opt neap.Optimizer
---@param options { start_factor: number?, end_factor: number?, total_iters: integer? }?
---@return neap.Schedule
function schedules.LinearLR(opt, options)
  check_optimizer(opt, "LinearLR")
  local o = check.options(options, { start_factor = 1 / 3, end_factor = 1, total_iters = 5 }, "LinearLR")
  check.that(o.start_factor > 0 and o.start_factor <= 1, "LinearLR", "'start_factor'", "in (0, 1]", o.start_factor)
  check.between(o.end_factor, 0, 1, "LinearLR", "'end_factor'")
  check.count(o.total_iters, 1, "LinearLR", "'total_iters'")
  local function factor(epoch)
    return epoch < 0 and 1 or (o.start_factor * (o.total_iters - epoch) + o.end_factor * epoch) / o.total_iters
  end
  return new_schedule("LinearLR", opt, function(epoch, current)
    return epoch > o.total_iters and current or current * factor(epoch) / factor(epoch - 1)
  end)
end

---@class neap.OneCycleOptions
---@field pct_start number?
---@field anneal_strategy "cos"|"linear"?
---@field div_factor number?
---@field final_div_factor number?
---@field three_phase boolean?

--- Up to `max_lr`, and then far down. The optimizer's momentum stays as it is.
---@param opt neap.Optimizer
---@param max_lr number
---@param total_steps integer
---@param options neap.OneCycleOptions?
---@return neap.Schedule
function schedules.OneCycleLR(opt, max_lr, total_steps, options)
  local name = "OneCycleLR"
  check_optimizer(opt, name)
  check.between(max_lr, 0, math.huge, name, "'max_lr'")
  check.count(total_steps, 1, name, "'total_steps'")
  local defaults =
    { pct_start = 0.3, anneal_strategy = "cos", div_factor = 25, final_div_factor = 1e4, three_phase = false }
  local o = check.options(options, defaults, name)
  check.between(o.pct_start, 0, 1, name, "'pct_start'")
  check.choice(o.anneal_strategy, { "cos", "linear" }, name, "'anneal_strategy'")
  for _, key in ipairs { "div_factor", "final_div_factor" } do
    check.that(o[key] > 0, name, "'" .. key .. "'", "above 0", o[key])
  end
  local first_rate, peak = max_lr / o.div_factor, o.pct_start * total_steps - 1
  local corners = {
    { epoch = 0, rate = first_rate },
    { epoch = peak, rate = max_lr },
    { epoch = total_steps - 1, rate = first_rate / o.final_div_factor },
  }
  if o.three_phase then table.insert(corners, 3, { epoch = 2 * peak, rate = first_rate }) end
  return new_schedule(name, opt, function(epoch)
    if epoch > total_steps then check.fail("%s: stepped more often than its total of %d", name, total_steps) end
    local phase = 2
    while phase < #corners and epoch > corners[phase].epoch do
      phase = phase + 1
    end
    local from, to = corners[phase - 1], corners[phase]
    local progress = to.epoch == from.epoch and 1 or (epoch - from.epoch) / (to.epoch - from.epoch)
    local left = o.anneal_strategy == "cos" and cosine(progress) or 1 - progress
    return math.max(to.rate + (from.rate - to.rate) * left, 0) -- the loop's last step goes past the last corner
  end, first_rate)
end

---@param opt neap.Optimizer
---@param factor fun(epoch: integer): number  of the first rate, given the steps so far
---@return neap.Schedule
function schedules.LambdaLR(opt, factor)
  check_optimizer(opt, "LambdaLR")
  check.callable(factor, "LambdaLR", "'factor'")
  return new_schedule("LambdaLR", opt, function(epoch, _, base)
    local result = factor(epoch)
    check.between(result, 0, math.huge, "LambdaLR", "the factor for step " .. epoch)
    return base * result
  end)
end

--- One schedule after another, each from its own step 0. Only the whole is stepped and saved.
---@param opt neap.Optimizer
---@param parts neap.Schedule[]
---@param milestones integer[]  where each but the first takes over
---@return neap.Schedule
function schedules.SequentialLR(opt, parts, milestones)
  local name = "SequentialLR"
  check_optimizer(opt, name)
  check.array(parts, name, "'schedules'")
  check.array(milestones, name, "'milestones'")
  if #milestones ~= #parts - 1 then
    check.fail("%s: needs one milestone fewer than schedules, got %d and %d", name, #milestones, #parts)
  end
  local rules, starts = {}, { 0, unpack(milestones) }
  for i, part in ipairs(parts) do
    local ok = getmetatable(part) == Schedule and part.opt == opt and part.rule
    check.that(ok, name, "item " .. i, "a schedule of this optimizer that needs no metric", part)
    check.count(starts[i], starts[i - 1] or 0, name, "milestone " .. i - 1)
    rules[i] = part.rule
  end
  return new_schedule(name, opt, function(epoch, current, base)
    local i = #starts
    while epoch < starts[i] do
      i = i - 1
    end
    return rules[i](epoch - starts[i], epoch == starts[i] and base or current, base)
  end)
end

---@class neap.PlateauOptions
---@field mode "min"|"max"?
---@field factor number?
---@field patience integer?
---@field threshold number?
---@field threshold_mode "rel"|"abs"?
---@field cooldown integer?
---@field min_lr number?
---@field eps number?

---@param options neap.PlateauOptions?
---@param name string
---@return table
local function plateau_options(options, name)
  local o = check.options(options, {
    mode = "min",
    factor = 0.1,
    patience = 10,
    threshold = 1e-4,
    threshold_mode = "rel",
    cooldown = 0,
    min_lr = 0,
    eps = 1e-8,
  }, name)
  check.choice(o.mode, { "min", "max" }, name, "'mode'")
  check.choice(o.threshold_mode, { "rel", "abs" }, name, "'threshold_mode'")
  check.that(o.factor >= 0 and o.factor < 1, name, "'factor'", "in [0, 1)", o.factor)
  check.count(o.patience, 0, name, "'patience'")
  check.count(o.cooldown, 0, name, "'cooldown'")
  for _, key in ipairs { "threshold", "min_lr", "eps" } do
    check.between(o[key], 0, math.huge, name, "'" .. key .. "'")
  end
  return o
end

--- Lowers the rate when the metric given to `step` has not improved for more than `patience` steps.
---@param opt neap.Optimizer
---@param options neap.PlateauOptions?
---@return neap.Schedule
function schedules.ReduceLROnPlateau(opt, options)
  local name = "ReduceLROnPlateau"
  check_optimizer(opt, name)
  local o = plateau_options(options, name)
  local sign = o.mode == "max" and 1 or -1
  local plateau = { name = name, opt = opt, last_epoch = 0, num_bad_epochs = 0, cooldown_counter = 0 }
  plateau.best = -sign * math.huge
  plateau.saved = { last_epoch = "int64", best = "float64", num_bad_epochs = "int64", cooldown_counter = "int64" }

  function plateau:observe(metric)
    if check.is_tensor(metric) and metric:numel() == 1 then metric = metric:item() end
    check.that(type(metric) == "number", name, "the metric", "a number or a tensor of one element", metric)
    local margin = sign * o.threshold
    local to_beat = o.threshold_mode == "rel" and self.best * (1 + margin) or self.best + margin
    local improved = sign * metric > sign * to_beat
    if improved then self.best = metric end
    self.num_bad_epochs = (improved or self.cooldown_counter > 0) and 0 or self.num_bad_epochs + 1
    self.cooldown_counter = math.max(self.cooldown_counter - 1, 0)
    if self.num_bad_epochs <= o.patience then return opt.lr end
    self.num_bad_epochs, self.cooldown_counter = 0, o.cooldown
    local lower = math.max(opt.lr * o.factor, o.min_lr)
    return opt.lr - lower > o.eps and lower or opt.lr
  end

  return setmetatable(plateau, Schedule)
end

return schedules
