-- Checks the first and second derivatives of every op that the runtime lists. An op whose required parameters
-- are all tensors or dimensions needs nothing here; any other fails until it has an entry in CALLS.
local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

local STEP, TOLERANCE = 1e-6, 2e-6
local F64 = { dtype = "float64" }

local function t(...) return neap.randn({ ... }, F64) end

local function positive(...) return neap.rand({ ... }, F64) + 0.5 end

local function with_zeros() return H.tensor({ { 0, 2, 3 }, { 0, 0, 1.5 }, { 0, 0, 0 } }, "float64") end

-- The argument lists to try for each op.
local CALLS = {
  log = function() return { positive(2, 3) } end,
  log1p = function() return { positive(2, 3) } end,
  sqrt = function() return { positive(2, 3) } end,
  rsqrt = function() return { positive(2, 3) } end,
  tan = function() return { positive(2, 3) / 2 } end,
  div = function() return { t(2, 1), positive(3) }, { 2, positive(3) } end,
  pow = function() return { positive(2, 1), t(3) }, { t(3), 2 }, { t(3), 3 }, { positive(3), -0.3 }, { 0.3, t(3) } end,
  atan2 = function() return { t(2, 1), t(3) }, { 0.3, t(3) } end,
  gelu = function() return { t(5) }, { t(5), { approximate = "tanh" } } end,
  leaky_relu = function() return { t(2, 3) }, { t(2, 3), t(3) } end,
  clamp = function() return { t(9), -0.5, 0.5 }, { t(9), nil, t(9) }, { t(9), t(9), t(9) } end,
  where = function() return { t(2, 3):gt(0), t(2, 1), t(3) } end,
  cast = function() return { t(3), "float64" } end,
  to = function() return { t(3), H.DEVICE } end,
  contiguous = function() return { t(2, 3):transpose(1, 2) } end,
  select = function() return { t(2, 3), 2, -1 } end,
  slice = function() return { t(2, 5), 2, -4, 5, 2 }, { t(3), 1, 4, 3 } end,
  unslice = function() return { t(2, 2), 2, 1, 2, 5 } end,
  transpose = function() return { t(2, 3, 2), 1, 2 } end,
  permute = function() return { t(2, 3, 1), { -1, 1, 2 } } end,
  expand = function() return { t(2, 1), { 2, 2, 3 } } end,
  view = function() return { t(2, 3), { 3, 2 } } end,
  reshape = function() return { t(2, 3):transpose(1, 2), { 2, -1 } } end,
  prod = function() return { t(3, 5) }, { t(2, 3, 2), { 1, 3 }, true }, { with_zeros(), 2 }, { t() } end,
  matmul = function()
    return { t(2, 3), t(3, 4) }, { t(3), t(3) }, { t(2, 2, 3), t(3) }, { t(3), t(2, 3, 2) }, { t(3), t(3, 2) }, {
      t(2, 2, 3),
      t(3, 2),
    }, { t(2, 1, 1, 3), t(2, 3, 2) }
  end,
  cat = function() return { { t(2, 1), t(2, 0), t(2, 3), t(2, 1), t(2, 2) }, 2 } end,
  stack = function() return { { t(2), t(2), t(2) }, 2 } end,
  parallel_concat = function() return { { t(1, 2), t(1, 2), t(1, 2) } } end,
  roll = function() return { t(3, 4), { 1, -5 }, { 1, 2 } }, { t(2, 3), 2 } end,
  sparse_fill_empty_rows = function()
    return { { { 2, 1 }, { 2, 2 }, { 4, 1 } }, t(3), { 5, 2 }, t() }, { { { 3 }, { 1 }, { 3 } }, t(3), { 4 }, 0 }
  end,
  sparse_fill_empty_rows_grad = function() return { { 4, 1, 4 }, t(5) } end,
  sparse_to_dense = function() return { { { 2, 1 }, { 1, 3 }, { 2, 1 } }, t(3), { 2, 3 } } end,
  segment_sum = function() return { t(3, 2), { 3, 1, 3 }, 4 } end,
  index_select = function() return { t(2, 3), 2, { 3, 1, 3 } } end,
  gather = function() return { t(3, 3), 2, { { 3, 3 }, { 1, 2 } } } end,
  scatter_add = function() return { t(3, 3), 2, { { 3, 3 }, { 1, 2 } }, t(3, 4) } end,
  masked_select = function() return { t(2, 3), neap.tensor { true, false, true } } end,
  topk = function() return { t(2, 4), 2 } end,
  linear = function() return { t(2, 2, 3), t(4, 3), t(4) }, { t(3), t(4, 3) } end,
  layer_norm = function() return { t(2, 4), t(4), t(4) }, { t(4), nil, nil, 0.1 } end,
  rms_norm = function() return { t(2, 4), t(4) }, { t(4), nil, 0.1 } end,
  batch_norm = function()
    local training = { training = true }
    return { t(2, 2, 16), nil, nil, t(2), t(2), training }, { t(3, 2), nil, nil, nil, t(2), training }, {
      t(2, 2, 1),
      t(2),
      positive(2),
      t(2),
      t(2),
    }
  end,
  conv2d = function()
    return { t(2, 2, 3, 4), t(2, 2, 2, 2), t(2), { stride = { 1, 2 }, padding = 1 } }, {
      t(2, 4, 3),
      t(2, 1, 2, 1),
      nil,
      { groups = 2, dilation = 2 },
    }
  end,
  max_pool2d = function() return { t(1, 2, 4, 4), 3, { stride = 2, padding = 1 } }, { t(1, 3, 5), 2 } end,
  avg_pool2d = function() return { t(1, 2, 4, 4), 3, { stride = 2, padding = 1 } }, { t(1, 3, 5), 2 } end,
  embedding = function() return { { { 3, 1 }, { 3, 3 } }, t(3, 2) } end,
  embedding_bag = function()
    return { { 3, 1, 3 }, t(3, 2), { 1, 3, 3 } }, { { { 3, 1 } }, t(3, 2), nil, { mode = "sum" } }
  end,
  huber = function() return { t(6), 0.7 } end,
  drop = function() return { t(6), neap.rand { 6 }, 0.4 } end,
  attention = function()
    return { t(2, 4, 2), t(3, 2), t(1, 3, 3), { causal = true } }, {
      t(2, 2),
      t(3, 2),
      t(3, 1),
      { mask = t(3):gt(-9), scale = 2 },
    }
  end,
  binary_cross_entropy_with_logits = function() return { t(2, 3), t(2, 3) } end,
  cross_entropy = function() return { t(3, 4), { 4, 1, 1 } } end,
  row_cross_entropy = function() return { t(3, 4), { 4, 1, 1 } } end,
  find_nonzero = function() return { t(3), 3 } end,
  one_hot = function() return { { 1 }, 2 } end,
  fill_ = function() return { t(2, 3), t() } end,
  div_ = function() return { t(2, 3), positive(3) } end,
}

-- These stop gradients on purpose, have none to give, or draw afresh at each call.
local EXEMPT =
  { detach = true, sgd_step = true, adam_step = true, rmsprop_step = true, dropout = true, multinomial = true }

-- One call without the optional dimensions, and one with them.
local function calls_from_record(op)
  local bare, full = {}, {}
  for i, param in ipairs(op.params) do
    if param.kind == "tensor" or param.kind == "operand" then
      bare[i], full[i] = t(2, 3), i == 1 and t(2, 3, 1) or t(1)
    elseif param.kind == "dim" or param.kind == "dims" then
      bare[i], full[i] = not param.optional and 1 or nil, 2
    else
      assert(param.optional, op.name .. " needs an entry in CALLS")
    end
  end
  return bare, full
end

local function float_tensors(args, found)
  for i = 1, H.last_position(args) do
    if type(args[i]) == "table" then float_tensors(args[i], found) end
    if neap.is_tensor(args[i]) and args[i]:dtype() == "float64" then found[#found + 1] = args[i] end
  end
  return found
end

local function check_gradient(inputs, loss, context)
  local grads = neap.grad(inputs, loss)
  for i, input in ipairs(inputs) do
    local estimate = H.each(input:shape(), function(p)
      local element = input
      for _, position in ipairs(p) do
        element = element:select(1, position)
      end
      local value = element:item()
      element:fill_(value + STEP)
      local above = loss():item()
      element:fill_(value - STEP)
      local below = loss():item()
      element:fill_(value)
      return (above - below) / (2 * STEP)
    end)
    assert.same(input:shape(), grads[i]:shape())
    H.close(estimate, grads[i], TOLERANCE, ("%s, input %d"):format(context, i))
  end
end

local function check_call(op, args, context)
  local function run()
    local first = op.effect == "writes" and args[1]:clone() or args[1]
    return { op.call(first, unpack(args, 2, H.last_position(args))) }
  end
  local inputs, weights = float_tensors(args, {}), {}
  for i, result in ipairs(float_tensors(run(), {})) do
    weights[i] = neap.randn(result:shape(), F64)
  end
  if #weights == 0 then
    assert.is_true(op.question or run()[1]:dtype() == "bool" or run()[1]:dtype() == "int64")
    return
  end
  -- Not linear in the results, so that the second derivative also goes through the rule's own gradient.
  local function loss()
    local total = 0
    for i, result in ipairs(float_tensors(run(), {})) do
      total = total + (result * weights[i]):sin():sum()
    end
    return total
  end
  check_gradient(inputs, loss, context)
  local directions = H.each({ #inputs }, function(p) return neap.randn(inputs[p[1]]:shape(), F64) end)
  check_gradient(inputs, function()
    local total = 0
    for i, grad in ipairs((neap.grad(inputs, loss))) do
      total = total + (grad * directions[i]):sum()
    end
    return total
  end, context .. ", second derivative")
end

describe("finite differences confirm", function()
  local TAKES_TENSORS = { tensor = true, operand = true, tensors = true, index = true }
  for _, op in ipairs(neap.ops()) do
    if TAKES_TENSORS[op.params[1].kind] and not EXEMPT[op.name] then
      it(op.name, function()
        H.seed(15)
        for i, args in ipairs { (CALLS[op.name] or calls_from_record)(op) } do
          check_call(op, args, "call " .. i)
        end
      end)
    end
  end
end)
