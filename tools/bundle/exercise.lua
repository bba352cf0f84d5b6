-- Usage: exercise.lua GROUP. Runs a group of kernels on the GPU and on the CPU, and compares. The sizes are odd and
-- span several blocks, yet are small enough for racecheck. cuBLAS is left out: its races are not ours to judge.
local neap = require "neap"

local ROWS, COLUMNS, ENTRIES = 67, 1031, 9001

local INPUTS = {
  x = neap.randn { ROWS, COLUMNS },
  row = neap.randn { COLUMNS },
  long = neap.randn { ENTRIES },
  labels = neap.randint(1, COLUMNS, { ROWS }),
  ids = neap.randint(1, COLUMNS, { ENTRIES }),
  images = neap.randn { 3, 6, 19, 23 },
  filters = neap.randn { 35, 6, 3, 3 } / 7,
  heads = neap.randn { 2, 131, 37 },
  pairs = neap.randint(1, 5000, { ENTRIES, 2 }),
}

local GROUPS = {
  elementwise = {
    "x + row",
    "x:transpose(1, 2):contiguous()",
    "x:cast('float16'):relu():cast('float32')",
    "long:slice(1, 2, -1):tanh()",
    "neap.where(x:gt(0), x, row)",
  },
  reduce = { "x:sum()", "x:sum(1)", "x:sum(2)", "x:max(2)", "x:argmax(1)", "long:argmin()", "x:var(2)", "x:mean(1)" },
  normalize = {
    "x:softmax(2)",
    "x:log_softmax(1)",
    "long:softmax(1)",
    "neap.nn.layer_norm(x, row, row)",
    "neap.grad(x, function() return neap.nn.cross_entropy(neap.nn.layer_norm(x, row, row):softmax(2), labels) end)",
  },
  layers = {
    "slope(function(t) return neap.nn.conv2d(t, filters, nil, { stride = 2 }) end, images)",
    "slope(function(t) return neap.nn.conv2d(images, t, nil, { padding = 1 }) end, filters)",
    "slope(function(t) return neap.nn.conv2d(images, t, nil, { groups = 6 }) end, filters[1]:unsqueeze(2))",
    "slope(function(t) return neap.nn.max_pool2d(neap.nn.avg_pool2d(t, 2), 3, { stride = 2 }) end, images)",
    "slope(function(t) return neap.nn.batch_norm(t, nil, nil, nil, nil, { training = true }) end, images)",
    "slope(function(t) return neap.nn.rms_norm(x, t) end, row)",
    "slope(function(t) return neap.nn.attention(t, t, t, { causal = true }) end, heads)",
    "neap.nn.embedding_bag(labels, x:transpose(1, 2), { 1, 9, 9, 40 })",
  },
  order = { "long:cumsum(1)", "x:cumsum(1)", "long:sort()", "x:slice(1, 1, 5):topk(7)", "ids:sort()" },
  index = {
    "x:index_select(2, labels)",
    "row:scatter_add(1, ids, long)",
    "long:masked_select(long:gt(0))",
    "x:gt(2):nonzero()",
    "neap.cat({ x, x }, 2)",
  },
  systems = {
    "x:roll({ 5, -77 }, { 1, 2 })",
    "neap.parallel_concat(x:split(1))",
    "neap.sparse_fill_empty_rows(pairs, long, { 5000, 5000 }, 0.5)",
    "neap.sparse_fill_empty_rows((pairs:sort(1)), long, { 5000, 5000 }, 0.5)",
    "neap.sparse_fill_empty_rows_grad(select(2, ids:sort()), neap.cat { long, row })",
    "neap.segment_sum(long, ids, #row)",
    "neap.make_summary((ids % 3):cast('int32'), pairs % 9, long, long).gradients",
  },
}

---@param layer fun(t: neap.Tensor): neap.Tensor
---@param t neap.Tensor
---@return neap.Tensor gradient, neap.Tensor loss
local function slope(layer, t)
  return neap.grad(t, function()
    return layer(t):sin():sum() / 16
  end)
end

---@param expression string
---@param device string
---@return neap.Tensor[]
local function evaluate(expression, device)
  local names = { neap = neap, select = select, slope = slope }
  for name, input in pairs(INPUTS) do
    names[name] = input:to(device)
  end
  return { assert(load("return " .. expression, expression, "t", names))() }
end

for _, expression in ipairs(assert(GROUPS[arg[1]], "no such group")) do
  print(expression)
  io.stdout:flush()
  local results = evaluate(expression, "cuda")
  for i, expected in ipairs(evaluate(expression, "cpu")) do
    local got = results[i]:to("cpu"):cast "float64"
    assert(neap.allclose(got, expected:cast "float64", { rtol = 1e-5, atol = 2e-3 }), "it differs from the CPU's")
  end
end
print "all as on the CPU"
