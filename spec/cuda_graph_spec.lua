-- Plans that are replayed as CUDA graphs.
local H = require "spec.support.helpers"
local neap = require "neap"
local nn = neap.nn

local function replays_in(fn)
  local before = neap.cuda.stats().replays
  fn()
  return neap.cuda.stats().replays - before
end

-- Several nodes that no pass fuses.
local function chain(x) return x:cumsum(1):flip(1):cumsum(1):flip(1) end

local function as_it_is(fn) return fn end
local function frozen(fn, ...) return neap.freeze(fn, ...) end

-- Each step has a new batch at a new alignment, a new rate and new draws. The losses stay on the GPU meanwhile.
local function train(wrap, steps)
  neap.seed(71)
  local model = nn.Sequential { nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 3) }
  local params, data, labels = model:parameters(), neap.randn { 40, 5 }, neap.randint(1, 3, { 40 })
  local opt, losses = neap.optim.Adam(params), {}
  local step = wrap(function(x, y)
    local noisy = x + neap.randn { 6, 5 }
    local grads, loss = neap.grad(params, function() return nn.cross_entropy(model(noisy), y) + model(x * 2):mean() end)
    opt:step(grads)
    return loss
  end, data:slice(1, 1, 6), labels:slice(1, 1, 6))
  local replays = replays_in(function()
    for i = 1, steps do
      opt.lr = 0.1 / i
      losses[i] = step(data:slice(1, i, i + 5), labels:slice(1, i, i + 5))
    end
  end)
  local seen = { losses = neap.stack(losses):totable(), next_draw = neap.rand({ 1 }):item() }
  for name, t in pairs(params) do
    seen[name] = t:totable()
  end
  return seen, replays
end

describe("a plan on the GPU #cuda", function()
  before_each(function()
    collectgarbage()
    neap.trim_memory()
  end)

  for name, wrap in pairs { compiled = neap.compile, frozen = frozen } do
    it("trains to the same bits when " .. name, function()
      local expected, none = train(as_it_is, 12)
      local actual, replays = train(wrap, 12)
      assert.same(expected, actual)
      assert.equal(0, none)
      assert.is_true(replays >= 10, replays)
    end)

    it("reports bad data at each replay when " .. name, function()
      local t = neap.range(1, 4)
      local f = wrap(function(index) return chain(t:index_select(1, index)) end, H.tensor({ 1, 1 }, "int64"))
      local replays = replays_in(function()
        for i = 1, 6 do
          H.raises(function() f(H.tensor({ 1, 4 + i }, "int64")) end, ("index_select: index %d at"):format(4 + i))
          H.close({ 8, 5 }, f(H.tensor({ 3, 2 }, "int64")))
        end
      end)
      assert.equal(11, replays)
    end)
  end

  it("follows numbers, attributes and draws", function()
    local function fn(x, i)
      local drawn = neap.multinomial(x + 1, 7) + neap.randint(i, 2 * i, { 7 })
      return chain(x:roll(i, 1) * i + neap.full({ 7 }, -i) + drawn):sort(1):scatter_add(1, drawn % 7 + 1, x)
    end
    local x, compiled = neap.range(1, 7), neap.compile(fn)
    local replays = replays_in(function()
      for i = 1, 6 do
        neap.seed(i)
        local expected = fn(x, i)
        neap.seed(i)
        H.close(expected, compiled(x, i), 0)
      end
    end)
    assert.equal(5, replays)
  end)

  it("follows the attributes of layers", function()
    H.seed(72)
    local x, w = neap.randn { 2, 5, 6, 6 }, neap.randn { 5, 5, 2, 2 }
    -- Each setting gives the same shapes, and so the same plan.
    local function fn(i)
      local function loss()
        local y = nn.conv2d(x, w, nil, i % 2 == 0 and { padding = 1, dilation = 2 } or { padding = 3, stride = 2 })
        y = nn.batch_norm(y, nil, nil, nil, nil, { training = true, eps = i })
        y = nn.max_pool2d(y, 2, i < 5 and { stride = 3 } or { stride = 4, padding = 1 }):flatten(3)
        y = nn.rms_norm(nn.layer_norm(y, nil, nil, i), nil, 1 / i)
        return nn.attention(y, y, y, { scale = 1 / i, causal = i % 3 == 0 }):cumsum(3):sum()
      end
      return unpack((neap.grad({ x, w }, loss)))
    end
    local compiled = neap.compile(fn)
    local replays = replays_in(function()
      for i = 1, 6 do
        local expected = { fn(i) }
        for k, grad in ipairs { compiled(i) } do
          assert.is_true(neap.equal(expected[k], grad), i)
        end
      end
    end)
    assert.equal(5, replays)
  end)

  it("follows a view whose alignment chooses another kernel", function()
    local function fn(x) return chain((x * 2):reshape { 2, -1 }) end
    local data, compiled = neap.randn { 8200 }, neap.compile(fn)
    local replays = replays_in(function()
      for start = 1, 6 do
        local x = data:slice(1, start, start + 8191)
        assert.is_true(neap.equal(fn(x), compiled(x)))
      end
    end)
    assert.equal(5, replays)
  end)

  it("updates a product that moves, unless its alignment changes", function()
    local data, w = neap.randn { 400 }, neap.randn { 4, 4 }
    local function fn(x) return chain(x:reshape({ 2, 4 }):matmul(w)) end
    local compiled = neap.compile(fn)
    for _, case in ipairs { { 1, 0 }, { 65, 1 }, { 129, 1 }, { 130, 0 } } do
      local x = data:slice(1, case[1], case[1] + 7)
      assert.equal(case[2], replays_in(function() assert.is_true(neap.equal(fn(x), compiled(x))) end))
    end
  end)

  it("replays what lies between transfers and work on the CPU", function()
    local function fn(x) return chain(chain(x:cumsum(1):to "cuda"):to "cpu") end
    local compiled = neap.compile(fn)
    local replays = replays_in(function()
      for i = 1, 4 do
        local x = neap.full({ 3 }, i, { device = "cpu" })
        H.close(fn(x), compiled(x), 0)
      end
    end)
    assert.equal(3, replays)
  end)

  it("runs the nodes before one that fails on the host, and replays again later", function()
    local total, x = neap.zeros({ 2 }, { dtype = "int64" }), H.tensor({ 1, 2 }, "int64")
    local f = neap.compile(function(divisor) return total:add_(chain(x)) % divisor end)
    for i = 1, 6 do
      assert.equal(i > 1 and i ~= 3 and 1 or 0, replays_in(function() assert.equal(i ~= 3, (pcall(f, i - 3))) end))
      H.close({ 4 * i, 3 * i }, total)
    end
  end)

  it("does not hold back a kernel whose working memory is only borrowed", function()
    local x = H.tensor({ 3, 1, 2 }, "int64")
    local f = neap.compile(function(divisor) return ((chain(x) % divisor):sort(1)) end)
    assert.is_false(pcall(f, 0)) -- so the sort has not yet said what it needs
    for expected = 0, 1 do
      assert.equal(expected, replays_in(function() H.close({ 6, 10, 13 }, f(100)) end))
    end
  end)

  it("is built again after the GPU's memory is given back", function()
    local x, f = neap.ones { 2 }, neap.compile(chain)
    f(x)
    f(x):free()
    neap.trim_memory()
    assert.equal(1, replays_in(function() H.close({ 3, 2 }, f(x)) end))
  end)

  it("is not replayed in a job or under a profile", function()
    local x = neap.ones { 2 }
    local plan = neap.freeze(chain, x)
    plan(x)
    local replays = replays_in(function()
      for _ = 1, 3 do
        local job = plan:start(x)
        while not job:step(1) do
        end
        H.close({ 3, 2 }, job:result())
        neap.profile(function() H.close({ 3, 2 }, plan(x)) end, { quiet = true })
      end
    end)
    assert.equal(0, replays)
  end)

  it("just runs its nodes if it has too many", function()
    local x = neap.range(1, 3)
    local plan = neap.freeze(function(t)
      for _ = 1, 4101 do
        t = t:flip(1)
      end
      return t
    end, x)
    for _ = 1, 2 do
      assert.equal(0, replays_in(function() H.close({ 3, 2, 1 }, plan(x)) end))
    end
  end)

  local WORK = [[
    local function work(scale)
      local own = require "neap"
      local function fn(x) return x:matmul(x):cumsum(1):sort(2):matmul(x):gather(1, x:argmax(1):unsqueeze(1)) end
      local compiled, same = own.compile(fn), 0
      for i = 1, 40 do
        local x = own.rand({ 4, 4 }, { device = "cuda" }) * scale * i
        same = same + (own.equal(fn(x), compiled(x)) and 1 or 0)
      end
      return same
    end
  ]]

  it("shares the GPU with other threads", function()
    local output = H.run(WORK .. [[
      local thread = require "neap.thread"
      local a, b = thread.start(work, 1), thread.start(work, 2)
      print(work(3), a:join(), b:join(), neap.cuda.stats().replays)]])
    assert.equal("40\t40\t40\t117\n", output)
  end)

  it("is not replayed with NEAP_CUDA_GRAPHS=0", function()
    local code = H.quote(WORK .. "print(work(1), neap.cuda.stats().replays)")
    assert.equal("40\t0\n", (H.shell(("NEAP_CUDA_GRAPHS=0 %s/bin/neap -e %s"):format(H.BUILD, code))))
  end)

  it("is right, and soon stops building graphs, if the driver refuses updates #emulator", function()
    local code = H.quote(WORK .. "print(work(1), neap.cuda.stats().replays)")
    assert.matches("^40\t[2-5]\n$", (H.shell(("NEAP_EMULATOR_NO_UPDATES=1 %s/bin/neap -e %s"):format(H.BUILD, code))))
  end)
end)
