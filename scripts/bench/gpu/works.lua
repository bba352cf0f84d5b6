-- neap's version of each kind of work, written as a user would write it, for either device.
local models = require "bench.models"
local neap = require "neap"
local nn = neap.nn

local SAMPLES, GOLDEN = 200, 0.6180339887498949

local works = {}

-- From the inputs to the call that is timed.
---@type table<string, fun(...: neap.Tensor): fun(): neap.Tensor, ...>
local KINDS = {}

function KINDS.copy(x)
  local y = neap.zeros_like(x)
  return function()
    return y:copy_(x)
  end
end

function KINDS.add(a, b)
  return function()
    return a + b
  end
end

function KINDS.tanh(x)
  return function()
    return x:tanh()
  end
end

function KINDS.sum_first(x)
  return function()
    return x:sum(1)
  end
end

function KINDS.sum_last(x)
  return function()
    return x:sum(2)
  end
end

function KINDS.softmax(x)
  return function()
    return x:softmax(2)
  end
end

function KINDS.layer_norm(x, weight, bias)
  return function()
    return nn.layer_norm(x, weight, bias)
  end
end

function KINDS.matmul(a, b)
  return function()
    return a:matmul(b)
  end
end

function KINDS.roll(x, shifts, dims)
  local own_shifts, own_dims = shifts:totable(), dims:totable()
  return function()
    return x:roll(own_shifts, own_dims)
  end
end

function KINDS.concat(x)
  local pieces = x:split(1)
  return function()
    return neap.parallel_concat(pieces)
  end
end

function KINDS.fill(indices, values, shape)
  local sizes = shape:totable()
  return function()
    return neap.sparse_fill_empty_rows(indices, values, sizes, 0.5)
  end
end

function KINDS.fill_grad(map, grad)
  return function()
    return neap.sparse_fill_empty_rows_grad(map, grad)
  end
end

function KINDS.accumulate(partitions, features, gradients, hessians)
  return function()
    local acc = neap.accumulator()
    acc:add(0, partitions, features, gradients, hessians)
    local summary = acc:flush(0, 1)
    return summary.partition_ids, summary.feature_ids, summary.gradients, summary.hessians
  end
end

-- The kinds that train: their model, and whether the step is compiled.
local TRAINING = {
  adam = { "mlp", false },
  compiled_adam = { "mlp", true },
  cnn = { "cnn", true },
  transformer = { "transformer", true },
}

for kind, how in pairs(TRAINING) do
  KINDS[kind] = function(x, labels, ...)
    local eager = models.adam_step(how[1], { ... })
    local step = how[2] and neap.compile(eager) or eager
    return function()
      return step(x, labels)
    end
  end
end

---@param row bench.Row
---@return neap.Tensor[]  the same in every process
function works.inputs(row)
  neap.seed(0)
  return row.inputs()
end

---@param row bench.Row
---@param inputs neap.Tensor[]
---@param device string
---@return fun(): neap.Tensor, ...
function works.prepare(row, inputs, device)
  local moved = {}
  for i, input in ipairs(inputs) do
    moved[i] = (row.dtype and input:cast(row.dtype) or input):to(device)
  end
  return KINDS[row.kind](unpack(moved))
end

---The results of a first call, or of the tenth step of training. torch_peer.py takes the same samples.
---@param row bench.Row
---@param work fun(): neap.Tensor, ...
---@return {dtype: string, [integer]: number}[]  for each result its size, then elements from all over it
function works.samples(row, work)
  for _ = 1, TRAINING[row.kind] and 9 or 0 do
    work()
  end
  local samples = {}
  for i, result in ipairs { work() } do
    local flat = result:reshape { -1 }
    samples[i] = { #flat, dtype = flat:dtype() }
    for j = 1, SAMPLES do
      local value = flat[j == SAMPLES and #flat or math.floor((j - 1) * GOLDEN % 1 * #flat) + 1]
      samples[i][j + 1] = value == true and 1 or tonumber(value) or 0
    end
  end
  return samples
end

return works
