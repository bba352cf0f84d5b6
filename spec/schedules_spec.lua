local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

local S = neap.optim.lr_scheduler

local function new_optimizer(param) return neap.optim.SGD(param or neap.zeros {}, { lr = 1 }) end

local METRICS = { 3, 4, 2, 1.9999, 0 / 0, 1, 5 }

-- A schedule, and PyTorch 2.13's rate at the start and after each step.
local CASES = {
  {
    function(opt) return S.StepLR(opt, 3) end,
    { 1, 1, 1, 0.1, 0.1, 0.1, 0.01, 0.01 },
  },
  {
    function(opt) return S.MultiStepLR(opt, { 5, 2, 5 }, { gamma = 0.5 }) end,
    { 1, 1, 0.5, 0.5, 0.5, 0.125, 0.125, 0.125 },
  },
  {
    function(opt) return S.ExponentialLR(opt, 0.5) end,
    { 1, 0.5, 0.25, 0.125, 0.0625, 0.03125, 0.015625, 0.0078125 },
  },
  {
    function(opt) return S.CosineAnnealingLR(opt, 4, { eta_min = 0.2 }) end,
    { 1, 0.882843, 0.6, 0.317157, 0.2, 0.317157, 0.6, 0.882843 },
  },
  {
    function(opt) return S.LinearLR(opt) end,
    { 0.333333, 0.466667, 0.6, 0.733333, 0.866667, 1, 1, 1 },
  },
  {
    function(opt) return S.OneCycleLR(opt, 2, 8) end,
    { 0.08, 1.63855, 1.94388, 1.62349, 1.11197, 0.566122, 0.153283, 8e-06 },
  },
  {
    function(opt) return S.OneCycleLR(opt, 2, 8, { three_phase = true, anneal_strategy = "linear" }) end,
    { 0.08, 1.45143, 1.17714, 0.0761909, 0.0571451, 0.0380994, 0.0190537, 8e-06 },
  },
  {
    function(opt)
      return S.LambdaLR(opt, function(epoch) return 1 / (epoch + 2) end)
    end,
    { 0.5, 0.333333, 0.25, 0.2, 0.166667, 0.142857, 0.125, 0.111111 },
  },
  {
    function(opt)
      return S.SequentialLR(opt, { S.LinearLR(opt, { start_factor = 0.1 }), S.CosineAnnealingLR(opt, 4) }, { 3 })
    end,
    { 0.1, 0.28, 0.46, 1, 0.853553, 0.5, 0.146447, 0 },
  },
  {
    function(opt) return S.ReduceLROnPlateau(opt, { patience = 1 }) end,
    { 1, 1, 1, 1, 1, 0.1, 0.1, 0.1 },
  },
  {
    function(opt)
      local options = { mode = "max", factor = 0.5, patience = 0, cooldown = 1, min_lr = 0.2 }
      options.threshold, options.threshold_mode = 1.5, "abs"
      return S.ReduceLROnPlateau(opt, options)
    end,
    { 1, 1, 0.5, 0.5, 0.25, 0.25, 0.2, 0.2 },
  },
}

describe("schedules", function()
  for i, case in ipairs(CASES) do
    local make, expected = unpack(case)
    it(("give PyTorch's rates, also if restored at every step (%d)"):format(i), function()
      for _, restores in ipairs { false, true } do
        local opt = new_optimizer()
        local schedule = make(opt)
        local ratios = { opt.lr / expected[1] }
        for step, metric in ipairs(METRICS) do
          schedule:step(schedule:state().best and H.tensor(metric, "float64"))
          if restores then
            local saved = schedule:state()
            opt = new_optimizer()
            schedule = make(opt)
            schedule:load_state(saved)
          end
          ratios[step + 1] = opt.lr == expected[step + 1] and 1 or opt.lr / expected[step + 1]
        end
        H.close(neap.ones { #expected }, neap.tensor(ratios), 3e-6)
        assert.equal(#METRICS, schedule.last_epoch)
      end
    end)
  end

  it("share an optimizer with each other and with the script", function()
    local opt = new_optimizer()
    local warm_up, halving = S.LinearLR(opt, { start_factor = 0.25, total_iters = 1 }), S.ExponentialLR(opt, 0.5)
    warm_up:step()
    halving:step()
    assert.equal(0.5, opt.lr)
    opt.lr = 8
    warm_up:step()
    halving:step()
    assert.equal(4, opt.lr)
  end)

  it("step inside compile without a new plan, and between the runs of a frozen one", function()
    local param, grad = neap.zeros {}, neap.tensor(-1)
    local opt = new_optimizer(param)
    local schedule = S.ExponentialLR(opt, 0.5)
    local function train()
      opt:step(grad)
      schedule:step()
    end
    local compiled = neap.compile(train)
    compiled()
    compiled()
    assert.same({ 1.5, 1 }, { param:item(), compiled:stats().compiles })
    H.raises(function() neap.freeze(train) end, "schedules_spec.lua:", "ExponentialLR: cannot be part of a frozen plan")
    local plan = neap.freeze(function() opt:step(grad) end)
    plan()
    schedule:step()
    plan()
    assert.equal(1.875, param:item())
  end)

  it("load all of a state or nothing", function()
    local opt = new_optimizer()
    local schedule = S.ReduceLROnPlateau(opt)
    for text, change in pairs {
      ["'best' is missing"] = { "best" },
      ["'best' cannot be"] = { "best", neap.tensor(0 / 0) },
      ["nothing named 'base_lr'"] = { "base_lr", neap.tensor(1) },
      ["'lr' must be 0 or more"] = { "lr", neap.tensor(math.huge) },
      ["'last_epoch' must be 0 or more"] = { "last_epoch", neap.tensor(-1) },
      ["'last_epoch' is int64"] = { "last_epoch", neap.tensor(0.5) },
      ["'num_bad_epochs' must be a tensor"] = { "num_bad_epochs", 1 },
    } do
      local saved = schedule:state()
      saved.lr:fill_(7)
      saved.cooldown_counter:fill_(7)
      saved[change[1]] = change[2]
      H.raises(function() schedule:load_state(saved) end, "schedules_spec.lua:", text)
      assert.same({ 1, 0 }, { opt.lr, schedule:state().cooldown_counter:item() })
    end
  end)

  it("change nothing when they are refused", function()
    local opt = new_optimizer()
    local plateau, user = S.ReduceLROnPlateau(opt), S.LambdaLR(opt, function(epoch) return 1 - 2 * epoch end)
    for text, call in pairs {
      ["StepLR: the first argument must be an optimizer"] = function() S.StepLR({}, 1) end,
      ["ExponentialLR: 'gamma'"] = function() S.ExponentialLR(opt) end,
      ["LinearLR: 'start_factor'"] = function() S.LinearLR(opt, { start_factor = 0 }) end,
      ["OneCycleLR: unknown option 'pct'"] = function() S.OneCycleLR(opt, 5, 10, { pct = 1 }) end,
      ["one milestone fewer"] = function() S.SequentialLR(opt, { user }, { 1 }) end,
      ["2 must be a whole number from 3"] = function() S.SequentialLR(opt, { user, user, user }, { 3, 2 }) end,
      ["item 2 must be a schedule"] = function() S.SequentialLR(opt, { user, plateau }, { 1 }) end,
      ["item 1 must be a schedule of this optimizer"] = function() S.SequentialLR(new_optimizer(), { user }, {}) end,
      ["the factor for step 1 must be a finite number from 0, got -1"] = function() user:step() end,
      ["step takes no argument"] = function() user:step(1) end,
      ["the metric must be a number"] = function() plateau:step() end,
    } do
      H.raises(call, "schedules_spec.lua:", text)
    end
    assert.same({ 1, 0, 0 }, { opt.lr, user.last_epoch, plateau.last_epoch })
    local cycle = S.OneCycleLR(opt, 1, 1)
    cycle:step()
    H.raises(function() cycle:step() end, "more often than its total of 1")
  end)
end)
