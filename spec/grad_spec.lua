local H = require "spec.support.helpers"
local neap = require "neap"

local grad = neap.grad

describe("grad", function()
  local x, y
  before_each(function()
    x, y = neap.tensor { 1, 2, 3 }, neap.tensor { 4, 5, 6 }
  end)

  it("mirrors the structure of wrt, and passes arguments and results along", function()
    local unused = neap.ones({ 2 }, { dtype = "float64" })
    local grads, loss, nothing, last = grad(
      { a = x, rest = { y, unused }, again = x },
      function(scale) return (x * x * y):sum() * scale, nil, "last" end,
      2
    )
    assert.same(
      { { 16, 40, 72 }, { 2, 8, 18 }, { 0, 0 } },
      { grads.a:totable(), grads.rest[1]:totable(), grads.rest[2]:totable() }
    )
    assert.same({ 156, nil, "last", "float64" }, { loss:item(), nothing, last, grads.rest[2]:dtype() })
    assert.is_true(rawequal(grads.a, grads.again))
  end)

  it("gives gradients that share no memory, in the dtype of their tensor", function()
    local half = x:cast "float16"
    local grads = grad({ x, y, half }, function() return (x + y + half):sum() end)
    grads[1]:mul_(5)
    assert.same({ { 1, 1, 1 }, "float16" }, { grads[2]:totable(), grads[3]:dtype() })
  end)

  it("nests to any depth, and keeps the levels apart", function()
    local s = neap.tensor(2)
    local function derivative(f)
      return function() return (grad(s, f)) end
    end
    assert.equal(120 * 2, derivative(derivative(derivative(derivative(function() return s ^ 5 end))))():item())
    assert.equal(
      1,
      grad(s, function()
        return s * grad(x, function() return (s + x):sum() end):mean()
      end):item()
    )
  end)

  it("follows PyTorch at ties and kinks", function()
    local ties = neap.tensor { 0, 0, -1 }
    H.close({ 0.5, 0.5, 0 }, (grad(ties, function() return ties:max() end)))
    H.close({ 0.5, 0.5, 0 }, (grad(ties, function() return ties:maximum(0):sum() end)))
    H.close({ 1, 1, 0 }, (grad(ties, function() return ties:clamp(0, 1):sum() end)))
    H.close({ 0, 0, -1 }, (grad(ties, function() return (ties:relu() + ties:abs() + ties ^ 0):sum() end)))
    H.close({ 0, 0, 0 }, (grad(ties, function() return ties:slice(1, 1, 2):std() end)))
  end)

  it("of a variance is accurate where the mean is not a float of that dtype", function()
    for dtype, offset in pairs { float32 = 2 ^ 23, float64 = 2 ^ 52 } do
      local near = H.tensor({ offset, offset, offset + 1 }, dtype)
      H.close({ -1 / 3, -1 / 3, 2 / 3 }, (grad(near, neap.var, near)), 1e-6)
    end
    local large = neap.tensor { -3e38, 3e38, 3e38 }
    H.close({ -3 ^ -0.5, 12 ^ -0.5, 12 ^ -0.5 }, (grad(large, neap.std, large)), 1e-6)
  end)

  it("sums over many rows taken one by one, and walks a long tape", function()
    local m = neap.ones { 50, 2 }
    H.close((neap.range(1, 50) + 1):unsqueeze(2):expand { 50, 2 }, (grad(m, function()
      local total = m:sum()
      for i = 1, 50 do
        total = total + m[i]:sum() * i
      end
      return total
    end)))
    H.close({ 30001, 30001, 30001 }, (grad(x, function()
      local total = x
      for _ = 1, 30000 do
        total = total + x
      end
      return total:sum()
    end)))
  end)

  it("takes higher derivatives through many parts without a whole gradient for each", function()
    local ROWS = 400
    local m = neap.range(1, 2 * ROWS):reshape({ ROWS, 2 }):cast "float64" / ROWS
    local function total(of)
      return function() return grad(m, of):sum() end
    end
    local function fourth_powers()
      local sum = m:sum()
      for i = 1, ROWS do
        sum = sum + (m[i] ^ 4):sum() + (m:slice(1, i, i) ^ 4):sum()
      end
      return sum
    end
    local second
    local rows = neap.profile(function() second = grad(m, total(fourth_powers)) end, { quiet = true })
    H.close(m * m * 24, second, 1e-12)
    H.close(m * 48, neap.compile(grad)(m, total(total(fourth_powers))), 1e-12)
    local bytes = 0
    for _, row in ipairs(rows) do
      bytes = bytes + row.bytes
    end
    assert.is_true(bytes < ROWS * 5000, bytes)
  end)

  it("raises for a result or a wrt that has no gradient", function()
    H.raises(function()
      grad(x, function() return x end)
    end, "grad: ", "one element, got shape {3}")
    H.raises(function()
      grad(x, function() return 1 end)
    end, "grad: ", "got 1")
    H.raises(function() grad(x:cast "int8", neap.sum, x) end, "grad: ", "int8")
    H.raises(function() grad({ w = { 5 } }, neap.sum, x) end, "grad: 'w.1' is 5")
  end)

  it("raises where a gradient would turn into a plain number, unless that is asked for", function()
    H.raises(function()
      grad(x, function() return x:sum() * x[1] end)
    end, "being differentiated")
    H.raises(function()
      grad(x, function() return x:sum() * (x * 2):get(1) end)
    end, "being differentiated")
    H.close({ 10, 10, 10 }, (grad(x, function() return x:sum() * (x:sum():item() + y[1]) end)))
  end)

  it("raises when a value that it needs has changed, and only then", function()
    local changes = { function() y:add_(1) end, function() y[2] = 0 end, function() y:slice(1, 2):fill_(0) end }
    for _, change in ipairs(changes) do
      H.raises(function()
        grad(x, function()
          local product = x * y
          change()
          return product:sum()
        end)
      end, "the gradient of mul", "changed in place")
    end
    H.close({ 1, 1, 1 }, (grad(x, function()
      local sum = x + y
      y:fill_(0)
      return sum:sum()
    end)))
  end)

  it("follows writes in place where it can", function()
    H.close({ 8, 20, 36 }, (grad(x, function()
      local total = neap.zeros { 3 }
      return total:add_(x):mul_(total):mul_(y):sum()
    end)))
    H.close({ 0, 0, 0 }, (grad(x, function() return (x * 2):copy_(y):sum() end)))
  end)

  it("raises for writes in place that it cannot follow", function()
    H.raises(function()
      grad(x, function() return x:mul_(2):sum() end)
    end, "with respect to it")
    H.raises(function()
      grad(x, function()
        local rows = neap.zeros { 2, 3 }
        rows[1] = x
        return rows:sum()
      end)
    end, "would lose its gradient")
    H.raises(function()
      grad(x, function()
        local doubled = x * 2
        doubled:slice(1, 2):fill_(0)
        return doubled:sum()
      end)
    end, "its gradient is unknown")
    assert.same({ 1, 2, 3 }, x:totable())
  end)

  it("leaves no tape behind after an error or a yield, in a coroutine too", function()
    local token = {}
    assert.equal(token, select(2, pcall(grad, x, error, token)))
    local worker = coroutine.wrap(function()
      coroutine.yield(H.raises(function()
        grad(x, function() return x + neap.ones { 2 } end)
      end, "do not broadcast"))
      coroutine.yield(H.raises(function()
        grad(x, function() coroutine.yield() end)
      end, "grad: the function cannot yield"))
      coroutine.yield(H.raises(function()
        neap.scope(function() coroutine.yield() end)
      end, "scope: the function cannot yield"))
    end)
    for _ = 1, 3 do
      assert.is_string(worker())
      assert.equal(2, (x * 2)[1])
    end
  end)

  it("still has what it needs after the tensors were freed", function()
    H.close({ 4, 5, 6 }, (grad(x, function()
      return neap.scope(function() return (x * y:clone()):sum() end)
    end)))
  end)
end)

describe("custom_op", function()
  local x
  before_each(function() x = neap.tensor { 1, 2 } end)

  local function op_with(backward)
    return neap.custom_op { forward = function(_, t) return t end, backward = backward }
  end

  it("uses its own rule, around arguments that are not tensors, to any order", function()
    local power = neap.custom_op {
      forward = function(n, t) return neap.tensor { t[1] ^ n, t[2] ^ n } end,
      backward = function(g, out, n, t) return nil, g * n * out / t end,
    }
    local function slope()
      return (grad(x, function() return power(3, x):sum() end))
    end
    H.close({ 1, 8 }, power(3, x))
    H.close({ 3, 12 }, slope())
    H.close({ 6, 12 }, (grad(x, function() return slope():sum() end)))
  end)

  it("may change the gradient in place without spoiling others", function()
    local doubling = op_with(function(g) return nil, g:mul_(2) end)
    H.close({ 3, 3 }, (grad(x, function() return (x + doubling(0, x)):sum() end)))
  end)

  it("raises for a rule that fails or gives the wrong thing", function()
    for text, backward in pairs {
      ["oops"] = function() error "oops" end,
      ["returned 1 gradients for 2 inputs"] = function(g) return g end,
      ["gave shape {3}"] = function() return nil, neap.ones { 3 } end,
      ["expected a tensor, got 1"] = function() return nil, 1 end,
    } do
      H.raises(function()
        grad(x, function() return op_with(backward)(0, x):sum() end)
      end, text)
    end
    H.raises(function() neap.custom_op { forward = print } end, "custom_op: 'backward' must be a function")
  end)

  it("raises if forward captures a tensor that is being differentiated", function()
    local leaky = neap.custom_op { forward = function(t) return t * x end, backward = function(g) return g end }
    H.raises(function()
      grad(x, function() return leaky(x):sum() end)
    end, "not one of its inputs")
  end)
end)
