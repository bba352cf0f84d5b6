-- The paths that only larger tensors take, against the same ops on pieces that are too small for them.
local H = require "spec.support.helpers"
local neap = require "neap"

local nn = neap.nn

local function by_rows(op, t, ...)
  local rows = {}
  for i = 1, #t do
    rows[i] = op(t:slice(1, i, i), ...)
  end
  return neap.cat(rows)
end

describe("a larger tensor #cpu", function()
  before_each(function() H.seed(1) end)

  it("is sorted as one line by all threads just as among other lines", function()
    for _, line in ipairs { neap.randn { 20011 }, neap.randint(1, 9, { 20011 }), neap.zeros { 20011 } } do
      local strided, both = neap.stack({ line, line }, 2):select(2, 1), neap.stack { line, line }
      for _, k in ipairs { 25, 7000, #line } do
        local values, positions = strided:topk(k)
        local want_values, want_positions = both:topk(k)
        assert.is_true(values:equal(want_values[1]) and positions:equal(want_positions[1]))
      end
    end
  end)

  it("is transposed in blocks of any element size", function()
    for _, dtype in ipairs { "bool", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64" } do
      for _ = 1, 6 do
        local rows, columns = H.pick { 2, 4, 8, 15, 16, 17, 70 }, H.pick { 2, 5, 16, 31, 33, 64, 65, 530, 1700 }
        local turned = neap.randint(0, dtype == "bool" and 1 or 9, { columns, rows }):cast(dtype):transpose(1, 2)
        local plain, context = by_rows(neap.clone, turned), ("%s %d x %d"):format(dtype, rows, columns)
        for _, op in ipairs {
          neap.clone,
          function(t) return t:cast "float32" end,
          function(t) return t:flip(2) end,
          function(t) return t * plain end,
          function(t) return neap.where(plain:gt(4), t, t:flip(1)) end,
          function(t) return plain:flip(1):mul_(t) end,
          function(t) return t:cast("int32"):argmax(1) end,
        } do
          assert.is_true(op(plain):equal(op(turned)), context)
        end
        if dtype ~= "bool" then assert.is_true(plain:argmin(2):equal(turned:argmin(2)), context) end
      end
    end
  end)

  it("gets the values and gradients of composite ops, and keeps none of their memory", function()
    local t, target = neap.randn { 128, 520 }, neap.rand { 520 }
    local function of_loss(loss)
      return function(x) return (loss(x, target:expand(x:shape())) * #x):unsqueeze(1) end
    end
    for _, op in ipairs {
      function(x) return x:var(2) end,
      function(x) return x:std(2) end,
      function(x) return x:logsumexp(2) end,
      of_loss(nn.mse_loss),
      of_loss(nn.huber_loss),
      of_loss(nn.binary_cross_entropy_with_logits),
    } do
      local expected_gradient, expected = neap.grad(t, function() return by_rows(op, t):sum() end)
      local gradient, value = neap.grad(t, function() return op(t):sum() end)
      H.close(expected, value, 1e-5)
      assert.is_true(expected_gradient:allclose(gradient, { rtol = 1e-4, atol = 1e-7 }))
      collectgarbage()
      local live = neap.memory().live
      neap.scope(function() op(t) end)
      assert.is_true(neap.memory().live <= live)
    end
    assert.same({ true, false }, { t:allclose(t + 1e-9), t:allclose(t + target * 1e-3) })
    H.raises(function() t:cast("int32"):var() end, "var: ")
    H.raises(function() nn.mse_loss(t, target:slice(1, 2)) end, "mse_loss: ")
  end)

  it("gets the gradient of its variance with no copy in float64", function()
    finally(function() neap.set_memory_limit(nil) end)
    local t = neap.randn { 1024, 1024 }
    collectgarbage()
    neap.set_memory_limit(neap.memory().live + 6 * t:numel())
    local gradient = neap.grad(t, neap.var, t)
    neap.set_memory_limit(nil)
    assert.is_true((gradient * (t:numel() - 1) / 2):allclose(t - t:mean(), { atol = 1e-6 }))
  end)

  it("that is a matrix gets the batch norm of its columns as planes", function()
    local t, weight, bias = neap.randn { 600, 37 } + 50, neap.randn { 37 }, neap.randn { 37 }
    local function results(shaped, restored)
      return neap.grad(
        { t, weight, bias },
        function()
          return (restored(nn.batch_norm(shaped(t), nil, nil, weight, bias, { training = true })):sin() * bias):mean()
        end
      )
    end
    local gradients, value = results(neap.clone, neap.clone)
    local expected_gradients, expected = results(
      function(x) return x:transpose(1, 2):unsqueeze(1) end,
      function(y) return y:select(1, 1):transpose(1, 2) end
    )
    H.close(expected, value, 1e-5)
    for i, gradient in ipairs(gradients) do
      assert.is_true(gradient:allclose(expected_gradients[i], { rtol = 1e-3, atol = 1e-6 }))
    end
  end)

  it("of int64 is divided exactly on both sides of 2^52", function()
    local options = { dtype = "int64" }
    for _, bits in ipairs { 20, 51, 52, 53 } do
      local x, y = neap.randint(-2 ^ bits, 2 ^ bits, { 4000 }, options), neap.randint(1, 2 ^ 20, { 4000 }, options)
      local exact = x * (bits == 53 and 512 or 1)
      local rest = exact % y
      assert.is_true((exact:floor_div(y) * y + rest):equal(exact) and rest:ge(0):all() and rest:lt(y):all())
    end
  end)
end)
