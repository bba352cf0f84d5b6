-- The runner for neap from Lua, written as a user would write it. runners.py describes its commands.
local neap = require "neap"
local models = dofile((arg[0]:gsub("[^/]*$", "models.lua", 1)))
local prepare_call = dofile((arg[0]:gsub("[^/]*$", "call.lua", 1)))

---@param name string  of the model
---@return fun(x: neap.Tensor, labels: neap.Tensor, ...: neap.Tensor): ...: any
local function compiled_step(name)
  return function(x, labels, ...)
    return neap.compile(models.adam_step(name, { ... })), x, labels
  end
end

---@param rows neap.Tensor[]
---@return neap.Tensor
local function push_and_stack(rows)
  local list = neap.list()
  for i = 1, #rows do
    list:push(rows[i])
  end
  return list:stack()
end

---@param ... neap.Tensor  a batch
---@return neap.Tensor ...
local function accumulate_and_flush(...)
  local acc = neap.accumulator()
  acc:add(0, ...)
  local summary = acc:flush(0, 1)
  return summary.partition_ids, summary.feature_ids, summary.gradients, summary.hessians
end

-- What a user would have at hand, where that is not the inputs themselves.
---@type table<string, fun(...: any): ...: any>
local ARGUMENTS = {
  adam = function(x, labels, ...)
    return models.adam_step("mlp", { ... }), x, labels
  end,
  compiled_adam = compiled_step "mlp",
  cnn = compiled_step "cnn",
  transformer = compiled_step "transformer",
  inference = function(x, _, ...)
    local plan = neap.freeze(models.mlp { ... }, x)
    return plan, { x }, { (plan(x)) }
  end,
  chain = function(...)
    return neap.compile(function(a, b, c)
      return (a * b + c):tanh() * a:sigmoid()
    end), ...
  end,
  roll = function(x, shifts, dims)
    return x, shifts:totable(), dims:totable()
  end,
  concat = function(x)
    return x:split(1)
  end,
  fill = function(indices, values, shape)
    return indices, values, shape:totable()
  end,
  pushes = function(x)
    local rows = {}
    for i = 1, #x do
      rows[i] = x[i]:clone()
    end
    return push_and_stack, rows
  end,
  accumulate = function(...)
    return accumulate_and_flush, ...
  end,
  boost = function(...)
    return { objective = "binary", rounds = 100, max_depth = 6, learning_rate = 0.1, progress = false }, ...
  end,
  predict = function(x)
    return neap.boost.load "neap.json", x
  end,
}

local EXPRESSIONS = {
  add = "a + b",
  matmul = "a:matmul(b)",
  softmax = "a:softmax(2)",
  layer_norm = "neap.nn.layer_norm(a, b, c)",
  sum_first = "a:sum(1)",
  sum_last = "a:sum(2)",
  adam = "a(b, c)",
  compiled_adam = "a(b, c)",
  cnn = "a(b, c)",
  transformer = "a(b, c)",
  inference = "a:run(b, c) or c[1]",
  chain = "a(b, c, d)",
  roll = "a:roll(b, c)",
  concat = "neap.parallel_concat(a)",
  fill = "neap.sparse_fill_empty_rows(a, b, c, 0.5)",
  fill_grad = "neap.sparse_fill_empty_rows_grad(a, b)",
  pushes = "a(b)",
  accumulate = "a(b, c, d, e)",
  boost = "neap.boost.train(b, c, a):save 'neap.json'",
  predict = "a:predict(b)",
}

-- Each kind gets a loop of its own, so that the JIT sees what it would see in a user's script.
local LOOP = "local neap, a, b, c, d, e = ... return function(n) for _ = 2, n do local _ = %s end return %s end"

---@param kind string
---@return fun(calls: integer): ...: neap.Tensor
local function prepare(kind)
  local file, inputs = assert(io.open("inputs.list", "rb")), {}
  for i, own in neap.list_decode(file:read "*a"):items() do
    inputs[i] = own[1]
  end
  file:close()
  if kind == "call" then return prepare_call(inputs) end
  if ARGUMENTS[kind] then inputs = { ARGUMENTS[kind](unpack(inputs)) } end
  return assert(load(LOOP:format(EXPRESSIONS[kind], EXPRESSIONS[kind])))(neap, unpack(inputs))
end

---@param ... neap.Tensor
---@return string
local function samples_of(...)
  local samples = {}
  for _, result in ipairs { ... } do
    local flat = (neap.is_tensor(result) and result or neap.tensor(result)):cast("float64"):flatten()
    for i = 0, #flat > 0 and 31 or -1 do
      samples[#samples + 1] = ("%.17g"):format(flat[i * 104729 % #flat + 1])
    end
  end
  return table.concat(samples, " ")
end

---@return number reading, number writing  seconds for one element
local function time_elements()
  local t, sum, passes = neap.rand { 1000 }, 0, 20000
  local started = neap.now()
  for _ = 1, passes do
    for i = 1, 1000 do
      sum = sum + t[i]
    end
  end
  local read = neap.now()
  for _ = 1, passes do
    for i = 1, 1000 do
      t[i] = i
    end
  end
  assert(sum > 0 and t[1000] == 1000)
  return (read - started) / passes / 1000, (neap.now() - read) / passes / 1000
end

local run
for line in io.lines() do
  local command, first, second = line:match "(%S+) ?(%S*) ?(%S*)"
  if command == "prepare" then
    run = prepare(first)
    print(second == "0" and "" or samples_of(run(tonumber(second) --[[@as integer]])))
    -- The file's bytes were on Lua's heap, whose size paces the collector.
    collectgarbage()
    collectgarbage()
    neap.synchronize()
  elseif command == "elements" then
    print(time_elements())
  else
    local started = neap.now()
    run(tonumber(first) --[[@as integer]])
    neap.synchronize()
    print(neap.now() - started)
  end
  io.stdout:flush()
end
