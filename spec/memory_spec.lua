local H = require "spec.support.helpers"
local neap = require "neap"

local MB = 2 ^ 20

local function settled_live()
  collectgarbage()
  collectgarbage()
  return neap.memory().live
end

describe("memory #cpu", function()
  after_each(function()
    neap.set_memory_limit(nil)
    collectgarbage "restart"
  end)

  local PEAK = [[ print(io.open("/proc/self/status"):read("*a"):match "VmHWM:%s*(%d+)") ]]

  for title, loop in pairs {
    ["2,000 dropped temporaries of 4 MB"] = "local x = neap.ones { 2 ^ 20 } for _ = 1, 2000 do local _ = x + 1 end",
    ["temporaries of changing sizes"] = "for _ = 1, 1000 do neap.ones { math.random(2 ^ 20) } end",
    ["copies made by reshape"] = "local x = neap.ones { 1000, 1000 }:transpose(1, 2) for _ = 1, 200 do x:flatten() end",
    ["views that hold dropped tensors"] = "for _ = 1, 500 do local _ = neap.ones { 2, 2 ^ 19 }[1] end",
    ["results of scopes"] = "for _ = 1, 500 do neap.scope(function() return neap.ones { 2, 2 ^ 19 }[1] end) end",
    ["one long scope"] = "neap.scope(function() for _ = 1, 500 do neap.ones { 2 ^ 20 } end end)",
    ["small garbage between frees"] = "for _ = 1, 3000 do neap.ones { 2 ^ 14 } neap.ones { 2 ^ 16 }:free() end",
    ["a million tiny temporaries"] = "local x = neap.ones { 4 } for _ = 1, 1e6 do local _ = x + x end",
    ["tensors that grow old first"] = "local ring = {} for i = 1, 3000 do ring[i % 50] = neap.ones { 2 ^ 16 } end",
    ["tensors made by finalizers"] = [[
      local function later(fn)
        if newproxy then getmetatable(newproxy(true)).__gc = fn else setmetatable({}, { __gc = fn }) end
      end
      for _ = 1, 500 do
        later(function() for _ = 1, 2 do neap.ones { 2 ^ 16 } end end)
        neap.ones { 2 ^ 20 }
      end]],
  } do
    it("stays under 64 MB through " .. title .. " #unsanitized", function()
      for _, mode in ipairs(H.IS_LUAJIT and { "restart" } or { "incremental", "generational" }) do
        local kilobytes = H.run(("collectgarbage %q "):format(mode) .. loop .. PEAK)
        assert.is_true(tonumber(kilobytes) < 64 * 1024, mode .. ": " .. kilobytes)
      end
    end)
  end

  it("counts live, cached and handed-out buffers", function()
    local live, allocations = settled_live(), neap.memory().allocations
    neap.trim_memory()
    local t = neap.zeros { MB / 4 }
    local now = neap.memory()
    assert.same({ live + MB, 0, allocations + 1 }, { now.live, now.cached, now.allocations })
    assert.is_true(now.peak >= now.live)
    t:free()
    assert.same({ live, MB }, { neap.memory().live, neap.memory().cached })
    neap.trim_memory()
    assert.equal(0, neap.memory().cached)
  end)

  it("collects dead tensors before it gives up, and leaves a stopped collector stopped", function()
    neap.set_memory_limit(settled_live() + 10 * MB)
    collectgarbage "stop"
    for _ = 1, 20 do
      assert.equal(MB, neap.ones({ MB }):sum():item())
    end
    assert.is_false(collectgarbage "isrunning")
  end)

  it("collects during a backward pass too", function()
    local x = neap.ones { MB / 4 }
    neap.set_memory_limit(settled_live() + 8 * MB)
    collectgarbage "stop"
    local grad = neap.grad(x, function()
      local loss = (x * x * x):sum()
      for _ = 1, 5 do
        neap.zeros { MB / 4 }
      end
      return loss
    end)
    assert.is_true(grad:eq(3):all())
  end)

  it("raises at the limit with the requested, live and cached bytes, and goes on", function()
    local live = settled_live()
    neap.set_memory_limit(live + MB)
    H.raises(
      function() neap.zeros { MB } end,
      "zeros: out of memory",
      "4194304 bytes requested",
      live .. " live",
      "0 cached"
    )
    assert.equal(3, neap.ones({ 3 }):sum():item())
  end)

  it("gives the same results when the collector runs all the time", function()
    local function compute()
      neap.seed(1)
      local w = neap.randn { 40, 40 }
      return neap
        .grad(w, function() return neap.cat({ w, w:matmul(w) }):index_select(1, { 3, 70 }):tanh():sum() end)
        :totable()
    end
    local expected = compute()
    H.collect_constantly(finally)
    assert.same(expected, compute())
  end)

  it("survives a finalizer that frees an operand in the middle of a call", function()
    H.collect_constantly(finally)
    local refused = 0
    for _, call in ipairs { neap.exp, neap.totable, neap.shape, function(t) return t:index_select(1, { 1 }) end } do
      for delay = 1, 4 do
        local t = neap.ones { 3, 100 }
        collectgarbage()
        local function count_down()
          delay = delay - 1
          if delay == 0 then
            t:free()
          else
            H.on_collection(count_down)
          end
        end
        H.on_collection(count_down)
        local ok, message = pcall(call, t)
        assert.truthy(ok or message:find "has been freed")
        refused = refused + (ok and 0 or 1)
      end
    end
    assert.is_true(refused > 0)
  end)
end)

describe("scope", function()
  it("frees what was made inside, except what is returned or kept #cpu", function()
    local live, outside, dropped, kept = settled_live(), neap.ones { 10 }, nil, nil
    local direct, nested, number = neap.scope(function(n)
      dropped, kept = outside + 1, (outside + 2):keep()
      local loop = { [outside + 3] = { outside + 4 } }
      loop.self = loop
      return outside * n, loop, n
    end, 5)
    assert.equal(live + 5 * 40, neap.memory().live)
    nested.self = nil
    local key, inner = next(nested)
    assert.same({ 5, 3, 4, 5, 5 }, { direct[1], kept[1], key[1], inner[1][1], number })
    H.raises(function() return dropped + 1 end, "add: the tensor has been freed")
    assert.equal("tensor (freed)", tostring(dropped))
  end)

  it("hands results to the scope around it, and frees on an error", function()
    local inner
    H.raises(function()
      neap.scope(function()
        inner = neap.scope(neap.ones, { 2 })
        assert.equal(1, inner[1])
        error "stop"
      end)
    end, "stop")
    H.raises(function() return inner[1] end, "has been freed")
  end)

  it("leaves alone what another coroutine makes", function()
    local count = coroutine.wrap(function()
      local total = neap.scope(neap.zeros, {})
      while true do
        coroutine.yield(total:add_(1):item())
      end
    end)
    assert.same({ 1, 2 }, { neap.scope(count), count() })
  end)

  it("refuses runaway nesting", function()
    local function recurse() return (neap.scope(recurse)) end
    H.raises(recurse, "scope: ", "nested more than 100 deep")
  end)

  it("does not keep dead tensors from the collector", function()
    neap.scope(function()
      local live = settled_live()
      for _ = 1, 10 do
        neap.ones { 1000 }
      end
      assert.equal(live, settled_live())
    end)
  end)
end)

describe("scopes beside a large Lua heap #cpu #program #unsanitized", function()
  it("keep it from doubling, and leave the collector as they found it", function()
    local output, code = H.run [[
      local ballast, x = {}, neap.ones { 4 }
      for i = 1, 40 do ballast[i] = ("x"):rep(2 ^ 20) .. i end
      local function frame() for _ = 1, 1000 do local _ = x + x end end
      local function peak_over(rounds, work)
        local peak = 0
        for _ = 1, rounds do
          work()
          peak = math.max(peak, collectgarbage "count" / 1024)
        end
        return peak
      end
      collectgarbage()
      assert(peak_over(600, function() neap.scope(frame) end) < 70, "the handles piled up")
      local function idle_frame() return neap.scope(os.time), ("y"):rep(1e5) .. os.clock() end
      assert(peak_over(3000, idle_frame) < 200, "the collector was left off")
      collectgarbage "stop"
      peak_over(3, function() neap.scope(frame) end)
      assert(not collectgarbage "isrunning" and #ballast == 40)
    ]]
    assert.equal(0, code, output)
  end)
end)
