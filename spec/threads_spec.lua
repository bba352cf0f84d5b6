local H = require "spec.support.helpers"
local neap = require "neap"

describe("threads #cpu", function()
  local default = neap.threads()
  after_each(function() neap.set_threads(default) end)

  local WORK = {
    elementwise = function(x) return (x * x[1] + x:transpose(1, 2):contiguous():transpose(1, 2)):tanh() ^ 2 end,
    sums = function(x) return neap.cat { x:sum(1), x:mean(2), x:sum():unsqueeze(1), x:reshape({ -1, 3 }):sum(1) } end,
    along = function(x) return x:softmax(1) + x:log_softmax(2) + x:cumsum(1) + x:argmax(2, true) + x:sort(2) end,
    matmul = function(x) return x:matmul(x:slice(1, 1, 50):transpose(1, 2)):transpose(1, 2):matmul(x) end,
    vectors = function(x) return neap.cat { x:matmul(x[1]), x:select(2, 1):matmul(x) } end,
    remainder = function(x) return neap.randn({ 4000, 65 }):transpose(1, 2):matmul(x:flatten():slice(1, 1, 4000)) end,
    batches = function(x) return x:reshape({ 3, -1, 41 }):matmul(x:slice(1, 1, 41):slice(2, 1, 9)) end,
    random = function(x) return neap.rand(x:shape()) + neap.randn(x:shape()) + neap.randint(1, 9, x:shape()) end,
    scatter = function(x)
      local index = neap.randint(1, 3, x:shape())
      return x:scatter_add(1, index, x) + x:scatter_add(2, index, x) + x:gather(2, index)
    end,
    deep = function(x)
      local tall = x:flatten():slice(1, 1, 1001 * 90):reshape { 1001, 90 }
      return tall:transpose(1, 2):matmul(tall:slice(2, 1, 70))
    end,
    convolutions = function(x)
      local image, w =
        x:flatten():slice(1, 1, 3 * 20 * 37 * 23):reshape { 3, 20, 37, 23 },
        { neap.randn { 20, 20, 3, 3 }, neap.randn { 20, 1, 3, 3 } }
      local grads, _, y = neap.grad(w, function()
        local y = neap.nn.batch_norm(neap.nn.conv2d(image, w[1]), nil, nil, nil, nil, { training = true })
        y = neap.nn.max_pool2d(neap.nn.conv2d(y, w[2], nil, { groups = 20 }), 3, { stride = 2 })
        return y:sin():sum(), y
      end)
      return neap.cat { grads[1]:flatten(), grads[2]:flatten(), y:flatten() }
    end,
    attention = function(x)
      local q, gain = x:reshape { 3, -1, 41 }:slice(2, 1, 200), neap.randn { 41 }
      local grads = neap.grad(
        { q, gain },
        function() return neap.nn.attention(neap.nn.rms_norm(q, gain), q, q, { causal = true }):sin():sum() end
      )
      return grads[1] + grads[2]
    end,
    training = function(x)
      local w = neap.randn { 200, 451 }
      local opt = neap.optim.Adam(w)
      opt:step(
        (
          neap.grad(
            w,
            function()
              return neap.nn.cross_entropy(neap.nn.linear(neap.nn.layer_norm(x), w), neap.randint(1, 200, { #x }))
            end
          )
        )
      )
      return w
    end,
  }

  for name, work in pairs(WORK) do
    it("never change a bit of " .. name, function()
      local expected
      for _, threads in ipairs { 1, 2, 3, 8 } do
        neap.set_threads(threads)
        neap.seed(1)
        local result = work(neap.randn { 603, 451 })
        expected = expected or result
        assert.is_true(neap.equal(expected, result), threads .. " threads")
      end
    end)
  end

  it("are counted from 1", function()
    neap.set_threads(5)
    H.raises(function() neap.set_threads(0) end, "set_threads: 0 is outside 1..256")
    assert.equal(5, neap.threads())
  end)

  it("follow the affinity mask by default", function()
    local cpu = H.read_file("/proc/self/status"):match "Cpus_allowed_list:%s*(%d+)"
    assert.equal("1\n", (H.shell(("taskset -c %s %s"):format(cpu, H.command "print(neap.threads())"))))
  end)

  it(
    "start only for a large op, so that tiny inferences use no CPU in between #unsanitized",
    function()
      assert.equal("1\n3\n", (H.run [[
      local function count() print(io.open("/proc/self/status"):read("*a"):match "Threads:%s*(%d+)") end
      neap.set_threads(3)
      local nn = neap.nn
      local model = nn.Sequential { nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 128), nn.Linear(128, 4) }
      model(neap.randn { 1, 32 }):softmax(2)
      count()
      neap.ones { 1e7 }
      count()
    ]]))
    end
  )
end)
