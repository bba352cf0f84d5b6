-- The runner for neap from Lua, written as a user would write it. race.py describes its commands.
local neap = require "neap"
local nn = neap.nn

---@param x neap.Tensor
---@param labels neap.Tensor
---@param w1 neap.Tensor
---@param b1 neap.Tensor
---@param w2 neap.Tensor
---@param b2 neap.Tensor
---@return fun(): neap.Tensor
local function adam_step(x, labels, w1, b1, w2, b2)
  local model = nn.Sequential { nn.Linear(w1:size(2), #w1), nn.ReLU(), nn.Linear(#w1, #w2) }
  model:load_state { ["0.weight"] = w1, ["0.bias"] = b1, ["2.weight"] = w2, ["2.bias"] = b2 }
  local params, y = model:parameters(), labels:cast "int64"
  local opt = neap.optim.Adam(params, { lr = 1e-5 })
  return function()
    local grads, loss = neap.grad(params, function()
      return nn.cross_entropy(model(x), y)
    end)
    opt:step(grads)
    return loss
  end
end

local EXPRESSIONS = {
  add = "a + b",
  matmul = "a:matmul(b)",
  softmax = "a:softmax(2)",
  layer_norm = "nn.layer_norm(a, b, c)",
  sum_first = "a:sum(1)",
  sum_last = "a:sum(2)",
  adam = "a()",
}

-- Each kind gets a loop of its own, so that the JIT sees what it would see in a user's script.
local LOOP = "local nn, a, b, c = ... return function(n) for _ = 2, n do local _ = %s end return %s end"

---@param kind string
---@param count integer
---@return fun(calls: integer): neap.Tensor
local function prepare(kind, count)
  local inputs = {}
  for i = 1, count do
    inputs[i] = neap.io.read_idx(i .. ".idx")
  end
  if kind == "adam" then inputs = { adam_step(unpack(inputs)) } end
  return assert(load(LOOP:format(EXPRESSIONS[kind], EXPRESSIONS[kind])))(nn, unpack(inputs))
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
    run = prepare(first, tonumber(second) --[[@as integer]])
    local result, samples = run(10):flatten(), {}
    for i = 0, 31 do
      samples[i + 1] = result[i * 104729 % #result + 1]
    end
    print(table.concat(samples, " "))
  elseif command == "elements" then
    print(time_elements())
  else
    local started = neap.now()
    run(tonumber(first) --[[@as integer]])
    print(neap.now() - started)
  end
  io.stdout:flush()
end
