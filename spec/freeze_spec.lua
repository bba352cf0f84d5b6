local H = require "spec.support.helpers"
local neap = require "neap"
local nn = neap.nn

local function trainer(width)
  H.seed(72)
  local model = nn.Sequential { nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 5) }
  local params = model:parameters()
  local opt = neap.optim.Adam(params)
  local function step(x, labels)
    local grads, loss = neap.grad(
      params,
      function() return nn.cross_entropy(model(x + neap.randn(x:shape())), labels) end
    )
    opt:step(grads)
    return loss
  end
  return step, params, opt, neap.randn { width, width }, neap.randint(1, 5, { width })
end

local function assert_same_params(expected, got)
  for name, param in pairs(expected) do
    assert.is_true(neap.equal(param, got[name]), name)
  end
end

describe("a frozen plan", function()
  it("runs nothing when it is made, and then trains as its function would, at the rate of the moment", function()
    local step, expected, opt, x, labels = trainer(20)
    for i = 1, 3 do
      opt.lr = 0.1 / i
      step(x, labels)
    end
    local frozen_step, params, frozen_opt = trainer(20)
    local plan = neap.freeze(frozen_step, x, labels)
    for i = 1, 3 do
      frozen_opt.lr = 0.1 / i
      plan(x, labels)
    end
    assert_same_params(expected, params)
    H.raises(function() frozen_opt.lr = -1 end, "Adam: 'lr' must be a number from 0")
  end)

  it("takes and gives nested tables, in new tensors each time", function()
    local weight, calls = neap.tensor { 2 }, 0
    local plan = neap.freeze(function(pair, scale)
      calls = calls + 1
      local count = neap.tensor({ 0 }):add_(1)
      return { sum = (pair.a + pair[1]) * scale * weight, weight, count }, nil, pair.a, "done"
    end, { a = weight, weight }, 3)
    weight:fill_(10)
    for _ = 1, 2 do
      local got, nothing, same, text = plan({ a = neap.tensor { 1 }, neap.tensor { 2 } }, 3)
      assert.same({ 90, 10, 1, nil, 1, "done", 1 }, { got.sum[1], got[1][1], got[2][1], nothing, same[1], text, calls })
      got[1]:fill_(0)
    end
    H.raises(function() plan({ a = weight, weight }, 4) end, "plan: argument 2 is fixed as 3, got 4")
    H.raises(function() plan({ weight }, 3) end, "argument 1.a must be a tensor")
    H.raises(function() plan({ a = weight, b = 1, weight }, 3) end, "argument 1.b was not there")
  end)

  it("refuses other shapes and dtypes before it writes anything", function()
    local count, x, out = neap.zeros {}, neap.ones { 2, 3 }, neap.zeros { 2, 3 }
    local plan = neap.freeze(function(t) return t + count:add_(1) end, x)
    H.raises(function() plan(neap.ones { 3, 2 }) end, "plan: input 1 must be float32 {2, 3}", "got float32 {3, 2}")
    H.raises(function() plan:start(x:cast "int8") end, "start: input 1 must be float32 {2, 3}", "got int8 {2, 3}")
    H.raises(function() plan:run({ x }, { out[1] }) end, "run: output 1 must be float32 {2, 3}", "got float32 {3}")
    H.raises(function() plan:run({ x }, { count:expand { 2, 3 } }) end, "expanded")
    H.raises(function() plan:run({ x }, {}) end, "takes 1 inputs and 1 outputs, got 1 and 0")
    H.raises(function() plan:run(x, { out }) end, "'inputs' must be an array")
    assert.same({ 0, 0 }, { count:item(), out:sum():item() })
  end)

  it("takes strided tensors, and an output that is an input", function()
    local state = neap.range(1, 4):reshape { 2, 2 }
    local plan = neap.freeze(function(t) return t:add_(1):matmul(t) end, state)
    local out = neap.zeros({ 2, 2 }):transpose(1, 2)
    plan:run({ state:transpose(1, 2) }, { out })
    H.close({ 16, 28, 21, 37 }, out)
    H.close({ 2, 3, 4, 5 }, state)
    plan:run({ state }, { state })
    H.close({ 29, 36, 45, 56 }, state)
    local pair = neap.freeze(function(a, b) a:add_(b:flip(1)) end, state, state)
    H.raises(function() pair(state, state) end, "input 1 shares memory")
  end)

  it("finds the one pair that shares memory among thousands of inputs", function()
    local whole = neap.zeros { 2000, 1 }
    local inputs = H.each({ 4000 }, function(at) return at[1] <= 2000 and whole[at[1]] or neap.ones { 1 } end)
    local plan = neap.freeze(function(all) all[3000]:add_(all[1]):add_(all[4000]) end, inputs)
    plan(inputs)
    assert.equal(2, inputs[3000][1])
    inputs[3999] = inputs[3000]:flatten()
    H.raises(function() plan(inputs) end, "input 3000 shares memory")
    inputs[3000] = whole[7]
    H.raises(function() plan(inputs) end, "input 1 shares memory")
  end)

  it("refuses what it could not repeat, and leaves no recording behind", function()
    local x, builder = neap.ones { 1 }, neap.concat_builder { 1 }
    for text, fn in pairs {
      ["item: cannot read a value inside freeze"] = function(t) return t:item() end,
      ["t[i]: cannot read a value inside freeze"] = function() return x[1] end,
      ["nonzero: cannot read"] = neap.nonzero,
      ["set the random state"] = function() neap.seed(1) end,
      ["publish: cannot be part"] = function(t) neap.publish("t", t) end,
      ["unless the builder is made inside it"] = function(t) builder:update(1, t) end,
      ["a list cannot go into or come out"] = neap.list_from_tensor,
    } do
      H.raises(function() neap.freeze(fn, x) end, text)
    end
    local escaped
    local plan = neap.freeze(function(t)
      escaped = t * x
      return escaped
    end, x)
    H.raises(function() return escaped + 1 end, "has no value")
    H.raises(function() neap.grad(x, plan, neap.ones { 1 }) end, "plan: has no gradient")
    H.raises(function() neap.grad(x, neap.freeze, neap.neg, x) end, "freeze: cannot be called inside grad")
    assert.equal(2, (x + x)[1])
  end)

  it("makes a tape see what it writes", function()
    local w, x = neap.ones { 1 }, neap.ones { 1 }
    local plan = neap.freeze(function() w:add_(1) end)
    H.raises(function()
      neap.grad(x, function()
        local product = x * w
        plan()
        return product
      end)
    end, "changed in place")
  end)

  it("runs without Lua's allocator #cpu", function()
    local step, _, _, x, labels = trainer(20)
    local plan, inputs, outputs = neap.freeze(step, x, labels), { x, labels }, { neap.zeros {} }
    local function run(count)
      local buffers = neap.memory().allocations
      local start = collectgarbage "count"
      for _ = 1, count do
        plan:run(inputs, outputs)
      end
      return collectgarbage "count" - start, neap.memory().allocations - buffers
    end
    -- The JIT allocates while it makes up its mind, and goes on extending its traces even when it is off.
    local jit = H.IS_LUAJIT and require "jit"
    local was_on = jit and jit.status()
    if was_on then
      jit.off()
      jit.flush()
    end
    finally(function()
      collectgarbage "restart"
      if was_on then jit.on() end
    end)
    collectgarbage "stop"
    run(3000)
    assert.same({ 0, 0 }, { run(200) })
  end)
end)

describe("a frozen run that lacks working memory #cpu", function()
  local function fill_with_garbage()
    collectgarbage()
    collectgarbage "stop"
    local _ = neap.zeros { 2 ^ 24 }
    neap.set_memory_limit(neap.memory().live + 2 ^ 17)
  end

  after_each(function()
    neap.set_memory_limit(math.huge)
    collectgarbage "restart"
  end)

  it("collects, and goes on from the op that it had reached", function()
    local count, x = neap.zeros {}, neap.ones { 64, 64 }
    local plan = neap.freeze(function(t) return count:add_(1) + t:matmul(t) end, x)
    fill_with_garbage()
    assert.equal(65, plan(x):get(1, 1))
    assert.equal(1, count:item())
  end)

  it("can be stepped again, as a job", function()
    local x = neap.ones { 64, 64 }
    local job = neap.freeze(function(t) return t:matmul(t) end, x):start(x)
    collectgarbage()
    neap.set_memory_limit(neap.memory().live)
    H.raises(function() job:step(1) end, "memory")
    neap.set_memory_limit(math.huge)
    fill_with_garbage()
    assert.is_true(job:step(60))
    assert.equal(64, job:result():get(1, 1))
  end)
end)

describe("a job", function()
  for _, threads in ipairs { 1, 3 } do
    it(("gives the bits of a whole run on %d threads, pausing inside ops #cpu #threads"):format(threads), function()
      local before = neap.threads()
      finally(function() neap.set_threads(before) end)
      neap.set_threads(threads)
      local step, expected, _, x, labels = trainer(400)
      local loss = step(x, labels)
      local job_step, params = trainer(400)
      local plan = neap.freeze(job_step, x, labels)
      local job, steps = plan:start(x, labels), 1
      x:fill_(0)
      neap.seed(9)
      while not job:step(0) do
        steps = steps + 1
      end
      assert.is_true(neap.equal(loss, job:result()) and job:step(1))
      assert.is_true(steps > select(2, plan:dot():gsub("shape=box", "")) + 4)
      assert_same_params(expected, params)
    end)
  end

  it("can be under way beside other runs of its plan, and outlives it", function()
    local weight = neap.eye(150)
    local plan = neap.freeze(function(t) return t:matmul(weight):cumsum(1), t:mul_(2) end, weight)
    local inputs = { neap.ones { 150, 150 }, neap.full({ 150, 150 }, 2) }
    local jobs = { plan:start(inputs[1]), plan:start(inputs[2]) }
    jobs[1]:step(0)
    H.raises(function() jobs[1]:result() end, "result: the job is not done yet")
    assert.equal(450, plan(neap.full({ 150, 150 }, 3)):get(150, 1))
    plan:free()
    repeat
      local first, second = jobs[1]:step(0), jobs[2]:step(0)
    until first and second
    assert.same({ 150, 300, 4 }, { jobs[1]:result():get(150, 1), jobs[2]:result():get(150, 1), inputs[2]:get(1, 1) })
  end)

  it("that is given up leaves no op half done #cpu", function()
    local weight, after = neap.zeros { 2e6 }, neap.zeros {}
    local job = neap
      .freeze(function()
        weight:add_(1):sum()
        after:add_(1)
      end)
      :start()
    while weight[1] == 0 do
      job:step(0)
    end
    assert.equal(0, weight[-1])
    job:free()
    assert.same({ 2e6, 0 }, { weight:sum():item(), after:item() })
    H.raises(function() job:step(1) end, "step: got a job that has been freed")
  end)

  it("keeps raising for bad data #cpu", function()
    local index = neap.zeros({ 1 }, { dtype = "int64" })
    local job = neap.freeze(function(i) return neap.ones({ 2 }):gather(1, i) end, index):start(index)
    H.raises(function() job:step(-1) end, "the seconds must be 0 or more")
    H.raises(function() job:step(60) end, "step: gather: index 0")
    H.raises(function() job:result() end, "result: gather: index 0")
  end)
end)
