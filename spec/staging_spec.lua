-- Kernels that convert their operands a piece at a time, against the same ops on operands that need no converting.
local H = require "spec.support.helpers"
local neap = require "neap"

local nn = neap.nn

local row_cross_entropy
for _, op in ipairs(neap.ops()) do
  if op.name == "row_cross_entropy" then row_cross_entropy = op.call end
end

local function widened(t)
  local dtype = t:dtype()
  if dtype:find "64" then return t:contiguous() end
  return t:cast(dtype:find "float" and "float32" or "int32"):contiguous()
end

-- The same shape in three layouts: plain, with its dimensions reversed in memory, and with gaps.
local function layouts(shape, dtype)
  local function draw(sizes)
    if dtype:find "float" then return neap.randn(sizes):cast(dtype) end
    return neap.randint(0, dtype == "bool" and 1 or 127, sizes):cast(dtype)
  end
  local reversed, order, spread = {}, {}, { H.unpack(shape) }
  for d = 1, #shape do
    reversed[d], order[d] = shape[#shape + 1 - d], #shape + 1 - d
  end
  spread[#shape] = 2 * shape[#shape] + 1
  return { draw(shape), draw(reversed):permute(order), draw(spread):slice(#shape, 2, -1, 2) }
end

local function each_operand(shapes, dtypes, visit)
  for _, shape in ipairs(shapes) do
    for _, dtype in ipairs(dtypes) do
      for i, t in ipairs(layouts(shape, dtype)) do
        neap.set_threads(H.pick { 1, 2, 3 })
        neap.scope(visit, t, ("%s {%s}, layout %d"):format(dtype, table.concat(shape, ", "), i))
      end
    end
  end
end

local function same_bits(expected, actual, context)
  assert.is_true(expected:cast(actual:dtype()):equal(actual), context)
end

local function check_op(op, t, context) same_bits(op(widened(t)), op(t), context) end

describe("an operand that is converted in pieces #cpu", function()
  local threads = neap.threads()
  before_each(function() H.seed(3) end)
  after_each(function()
    neap.set_threads(threads)
    neap.set_memory_limit(nil)
  end)

  it("is searched, summed and normalized along each dimension", function()
    local shapes = { { 70001 }, { 131, 601 }, { 3, 20011 }, { 20011, 3 }, { 90, 37, 21 }, { 2, 150, 300 } }
    each_operand(shapes, { "uint8", "int16", "float16", "bfloat16", "float32", "float64" }, function(t, context)
      check_op(neap.argmax, t, context)
      local ops = { neap.argmax, neap.argmin, neap.cumsum }
      if t:dtype():find "float" then ops[4], ops[5] = neap.softmax, neap.log_softmax end
      for dim = 1, t:ndim() do
        for _, op in ipairs(ops) do
          check_op(function(x) return op(x, dim) end, t, context)
        end
      end
    end)
  end)

  it("gives the first of equal extremes, or the first NaN, across pieces", function()
    local t = neap.zeros({ 60000, 2 }, { dtype = "float16" })
    t:set(20000, 1, 5):set(50000, 1, 5):set(100, 2, 9):set(30000, 2, 0 / 0):set(55000, 2, 0 / 0)
    H.close({ 20000, 30000 }, t:argmax(1))
    H.close({ 1, 30000 }, t:argmin(1))
    H.close({ 60000 }, t:argmax())
  end)

  it("gets the row norms and cross entropy, and their gradients", function()
    local shapes = { { 2100, 33 }, { 70, 1030 }, { 5, 17000 } }
    each_operand(shapes, { "float16", "bfloat16", "float32" }, function(t, context)
      local weight, labels = neap.randn { t:size(2) }:cast(t:dtype()), neap.randint(1, t:size(2), { #t })
      local upstream = H.pick(layouts(t:shape(), t:dtype()))
      for _, op in ipairs {
        function(x, w) return nn.layer_norm(x, w, w) end,
        function(x, w) return nn.rms_norm(x, w) end,
        function(x) return row_cross_entropy(x, labels):unsqueeze(2) end,
      } do
        local function results(x, w)
          local grads, _, y = neap.grad({ x, w }, function()
            local y = op(x, w)
            return (y * upstream:slice(2, 1, y:size(2))):sum(), y
          end)
          return { y, grads[1] }
        end
        local expected = results(widened(t), widened(weight))
        for i, result in ipairs(results(t, weight)) do
          same_bits(expected[i], result, context)
        end
      end
    end)
  end)

  it("is summed by segment, and by bag", function()
    local shapes = { { 70001 }, { 9001, 5 }, { 1500, 40 }, { 4, 17000 }, { 700, 6, 11 } }
    each_operand(shapes, { "uint8", "float16", "bfloat16", "float32" }, function(t, context)
      for _, segments in ipairs { 3, 2 * #t, 11 * #t } do
        local ids = neap.randint(1, segments, { #t })
        check_op(function(x) return neap.segment_sum(x, ids, segments) end, t, context)
      end
      for _, bags in ipairs(t:ndim() == 2 and t:dtype() ~= "uint8" and { 2, #t } or {}) do
        local picks = neap.randint(1, #t, { bags, 3 })
        check_op(function(x) return nn.embedding_bag(picks, x, nil, { mode = "sum" }) end, t, context)
      end
    end)
  end)

  it("is scattered into, by few or many, plain or expanded indices", function()
    local shapes = { { 70001 }, { 2000, 41 }, { 3, 30011 }, { 2, 150, 300 }, { 90, 1, 700 } }
    each_operand(shapes, { "bool", "uint8", "float16", "bfloat16" }, function(t, context)
      for _ = 1, 8 do
        local dim, shape, distinct = math.random(t:ndim()), {}, {}
        local is_expanded = H.pick { true, false }
        for d, size in ipairs(t:shape()) do
          shape[d] = d == dim and H.pick { 1, 7, size } or H.pick { 1, math.ceil(size / 2), size, size }
          distinct[d] = is_expanded and d ~= dim and 1 or shape[d]
        end
        local index = neap.randint(1, t:size(dim), distinct):expand(shape)
        shape[1] = shape[1] + 1
        local terms = H.pick(layouts(shape, t:dtype()))
        same_bits(widened(t):scatter_add(dim, index, widened(terms)), t:scatter_add(dim, index, terms), context)
      end
    end)
  end)

  it("takes little memory besides its result", function()
    neap.set_threads(2)
    local ROWS, COLUMNS, SPARE = 2048, 1024, 2 ^ 21
    local halves = neap.randn { ROWS, COLUMNS }:cast "bfloat16"
    local bytes = neap.ones({ ROWS, COLUMNS }, { dtype = "uint8" })
    local turned, labels = neap.randn { COLUMNS, ROWS }:transpose(1, 2), neap.randint(1, COLUMNS, { ROWS })
    local index = labels:unsqueeze(2)
    local function slope(op) return neap.grad(halves, function() return op():sum() end) end
    for name, case in pairs {
      ["argmax of all"] = { 0, neap.argmax, bytes },
      ["argmax of columns"] = { 0, neap.argmax, bytes, 1 },
      ["argmin of rows"] = { 0, neap.argmin, halves, 2 },
      ["scatter_add along rows"] = { 1, neap.scatter_add, bytes, 2, index, bytes },
      ["scatter_add of rows"] = { 2, neap.scatter_add, halves, 1, index:expand { ROWS, COLUMNS }, halves },
      segment_sum = { 2, neap.segment_sum, halves, labels, ROWS },
      ["softmax of a transpose"] = { 4, neap.softmax, turned, 2 },
      layer_norm = { 2, nn.layer_norm, halves },
      ["rms_norm's gradient"] = { 4, slope, function() return nn.rms_norm(halves) end },
      ["cross entropy's gradient"] = { 2, slope, function() return nn.cross_entropy(halves, labels) end },
    } do
      collectgarbage()
      neap.set_memory_limit(neap.memory().live + case[1] * ROWS * COLUMNS + SPARE)
      local ok, failure = pcall(neap.scope, H.unpack(case, 2))
      assert.is_true(ok, name .. ": " .. tostring(failure))
    end
  end)
end)
