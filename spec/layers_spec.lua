local H = require "spec.support.helpers"
local neap = require "neap"
local nn = neap.nn

-- Each dtype costs a GPU a set of programs. The finite differences run in float64 there.
local FLOATS = H.layer_floats "float16"

local function standardized(x, dims, centers)
  x = centers and x - x:mean(dims, true) or x
  return x / ((x * x):mean(dims, true) + 1e-5):sqrt()
end

describe("the norms", function()
  it("of rows agree with their formulas", function()
    H.seed(4)
    for round = 1, H.rounds(64) do
      local dtype, size = H.pick(FLOATS), H.pick { 5, 16, 70, 128, 2100 }
      local inputs = {
        H.random({ H.pick { 1, 3 }, H.pick { 0, 1, 7, size < 99 and 400 or 20 }, size }, dtype):clone(),
        H.random({ size }, dtype),
        H.random({ size }, dtype),
      }
      inputs[1]:add_(neap.randn { size })
      for i = math.random(2, 5), 3 do
        inputs[i] = nil
      end
      H.same_layer(
        inputs,
        nn.layer_norm,
        function(x, w, b) return standardized(x, 3, true) * (w or 1) + (b or 0) end,
        "layer, round " .. round
      )
      H.same_layer(
        { inputs[1], inputs[2] },
        nn.rms_norm,
        function(x, w) return standardized(x, 3) * (w or 1) end,
        "RMS, round " .. round
      )
    end
  end)

  it("of batches agree with their formula", function()
    H.seed(5)
    local column = { -1, 1, 1 }
    for round = 1, H.rounds(48) do
      local dtype, channels = H.pick(FLOATS), H.pick { 1, 3, 17 }
      local x = H.random({ H.pick { 5, 9 }, channels, H.pick { 1, 4, 50 }, H.pick { 1, 5, 47 } }, dtype)
        + neap.randn({ 1, 1, 1, 1 }):cast(dtype)
      x = x + neap.randn(x:shape()):cast(dtype)
      H.same_layer(
        { x, H.random({ channels }, dtype), H.random({ channels }, dtype) },
        function(t, w, b) return nn.batch_norm(t, nil, nil, w, b, { training = true }) end,
        function(t, w, b) return standardized(t, { 1, 3, 4 }, true) * w:reshape(column) + b:reshape(column) end,
        "round " .. round
      )
    end
  end)

  for _, length in ipairs { 2, 40 } do
    it(("of batches keep running statistics of planes of %d, and use them later"):format(length), function()
      local x, mean, variance = neap.randn { 4, 3, length } + 100, neap.zeros { 3 }, neap.ones { 3 }
      neap.grad(
        x,
        function() return nn.batch_norm(x, mean, variance, nil, nil, { training = true, momentum = 0.25 }):sum() end
      )
      H.close(x:mean { 1, 3 } / 4, mean)
      H.close(0.75 + x:var { 1, 3 } / 4, variance, 1e-5)
      H.close((x - mean:unsqueeze(2)) / (variance:unsqueeze(2) + 1e-5):sqrt(), nn.batch_norm(x, mean, variance))
    end)
  end

  it("of batches raise without touching the running statistics", function()
    local mean, training = neap.zeros { 3 }, { training = true }
    H.raises(
      function() nn.batch_norm(neap.ones { 1, 3 }, mean, neap.ones { 3 }, nil, nil, training) end,
      "more than one value"
    )
    H.raises(
      function() nn.batch_norm(neap.ones { 2, 3 }, mean, neap.ones({ 1 }):expand { 3 }, nil, nil, training) end,
      "batch_norm"
    )
    H.raises(function() nn.batch_norm(neap.ones { 2, 3 }, mean, neap.ones { 2 }) end, "running_var must have shape {3}")
    H.raises(function() nn.batch_norm(neap.ones { 2, 3 }) end, "needs both")
    H.close({ 0, 0, 0 }, mean)
  end)
end)

describe("embedding_bag", function()
  it("sums or averages the rows of each bag", function()
    H.seed(6)
    for round = 1, H.rounds(32) do
      local ids, mode = neap.randint(1, 30, { 60 }), H.pick { "sum", "mean" }
      local function reference(starts)
        return function(w)
          return neap.stack(H.each({ #starts }, function(p)
            local rows = nn.embedding(ids:to("cpu"):slice(1, starts[p[1]], (starts[p[1] + 1] or 61) - 1), w)
            return rows:sum(1) / (mode == "mean" and math.max(#rows, 1) or 1)
          end))
        end
      end
      local inputs, offsets = { H.random({ 30, H.pick { 1, 5, 40 } }, H.pick(FLOATS)) }, { 1, 1, 2, 20, 20, 61 }
      H.same_layer(
        inputs,
        function(w) return nn.embedding_bag(ids, w, offsets, { mode = mode }) end,
        reference(offsets),
        "round " .. round
      )
      H.same_layer(
        inputs,
        function(w) return nn.embedding_bag(ids:reshape { 3, 20 }, w, nil, { mode = mode }) end,
        reference { 1, 21, 41 },
        "rows, round " .. round
      )
    end
  end)

  it("refuses bad offsets and ids", function()
    local w = neap.ones { 3, 2 }
    H.raises(function() nn.embedding_bag({ 1, 2 }, w, { 0, 1 }) end, "offset 0 at position 1", "start at 1")
    H.raises(function() nn.embedding_bag({ 1, 2 }, w, { 1, 3, 2 }) end, "offset 2 at position 3")
    H.raises(function() nn.embedding_bag({ 1, 2 }, w, { 1, 4 }) end, "go up to 3")
    H.raises(function() nn.embedding_bag({ 1, 4 }, w, { 1 }) end, "index 4 at position 2")
    H.raises(function() nn.embedding_bag({ 1, 2 }, w) end, "no offsets")
  end)
end)

describe("dropout", function()
  it("drops about that share, scales the rest, and gives its gradient the same mask", function()
    H.seed(7)
    for _, dtype in ipairs(FLOATS) do
      local x = neap.full({ 4000 }, 3, { dtype = dtype })
      local grad, _, y = neap.grad(x, function()
        local y = nn.dropout(x, 0.25)
        return y:sum(), y
      end)
      assert.equal(dtype, y:dtype())
      assert.is_true(y:eq(0):logical_or(y:eq(4)):all())
      assert.near(1000, y:eq(0):sum():item(), 110)
      H.close(y, grad * 3)
    end
  end)

  it("draws afresh in a frozen plan, and takes the edges of its range", function()
    local x = neap.ones { 64 }
    local plan = neap.freeze(function(t) return nn.dropout(t, 0.5) end, x)
    assert.is_false(neap.equal(plan(x), plan(x)))
    H.close(x, nn.dropout(x, 0))
    H.close(x * 0, nn.dropout(x, 1))
    H.raises(function() nn.dropout(x, 1.5) end, "'p' must be in 0..1")
  end)
end)

describe("the losses", function()
  it("are exact far out, and huber's is curved at 0", function()
    local x = neap.tensor { -200, 200, -30 }
    H.close({ 400 / 3 }, nn.binary_cross_entropy_with_logits(x, neap.tensor { 1, 0, 0 }))
    H.close({ 1 }, nn.binary_cross_entropy_with_logits(x:slice(1, 3, 3), neap.zeros { 1 }) / math.exp(-30))
    local zero = neap.zeros {}
    H.close({ 1 }, (neap.grad(zero, function() return (neap.grad(zero, nn.huber_loss, zero, 0)) end)))
    H.raises(function() nn.binary_cross_entropy_with_logits(x, x:unsqueeze(2)) end, "the targets {3, 1}")
  end)

  it("keep the small slope and curvature of a confident binary prediction", function()
    local x, y = neap.tensor { 20, -20, 60, -60 }, neap.tensor { 1, 0, 1, 0 }
    local function slope() return (neap.grad(x, nn.binary_cross_entropy_with_logits, x, y)) end
    local sizes = (-x:abs()):exp() / 4
    H.close({ -1, 1, -1, 1 }, slope() / sizes, 1e-5)
    H.close({ 1, 1, 1, 1 }, neap.grad(x, function() return slope():sum() end) / sizes, 1e-5)
  end)

  it("give cross entropy the gradient of its formula", function()
    H.seed(8)
    for round = 1, H.rounds(24) do
      local x = H.random({ H.pick { 1, 9, 40 }, H.pick { 1, 4, 16, 17, 100 } }, H.pick(FLOATS))
      local labels = neap.randint(1, x:size(2), { #x })
      H.same_layer(
        { x },
        function(t) return nn.cross_entropy(t, labels) end,
        function(t) return -t:log_softmax(2):gather(2, labels:to("cpu"):unsqueeze(2)):mean() end,
        "round " .. round
      )
    end
  end)
end)
