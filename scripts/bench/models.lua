-- The benchmark's models, as a user would write them. Each takes its weights in the order of workloads.py.
local neap = require "neap"
local nn = neap.nn

local HEADS = 4

local models = {}

---@param params neap.Tensor[]
---@return fun(x: neap.Tensor): neap.Tensor
function models.mlp(params)
  local layers = {}
  for i = 1, #params, 2 do
    local layer = nn.Linear(params[i]:size(2), #params[i])
    layer.weight, layer.bias = params[i], params[i + 1]
    layers[#layers + 1] = i > 1 and nn.ReLU() or nil
    layers[#layers + 1] = layer
  end
  return nn.Sequential(layers)
end

---@param params neap.Tensor[]
---@return fun(x: neap.Tensor): neap.Tensor
function models.cnn(params)
  return function(x)
    for i = 1, 3, 2 do
      x = nn.max_pool2d(nn.conv2d(x, params[i], params[i + 1], { padding = 1 }):relu(), 2)
    end
    return nn.linear(x:flatten(2), params[5], params[6])
  end
end

---@param params neap.Tensor[]
---@return fun(ids: neap.Tensor): neap.Tensor
function models.transformer(params)
  local function layer(op, x, i)
    return op(x, params[i], params[i + 1])
  end
  return function(ids)
    local x = nn.embedding(ids, params[1]) + params[2]
    for i = 3, #params - 4, 12 do
      local all = layer(nn.linear, layer(nn.layer_norm, x, i), i + 2)
      all = all:reshape({ #ids, ids:size(2), 3, HEADS, -1 }):permute { 3, 1, 4, 2, 5 }
      local mixed = nn.attention(all[1], all[2], all[3], { causal = true })
      x = x + layer(nn.linear, mixed:transpose(2, 3):flatten(3), i + 4)
      local hidden = layer(nn.linear, layer(nn.layer_norm, x, i + 6), i + 8):gelu { approximate = "tanh" }
      x = x + layer(nn.linear, hidden, i + 10)
    end
    return layer(nn.linear, layer(nn.layer_norm, x, #params - 3), #params - 1):flatten(1, 2)
  end
end

--- The rate is so small that the batch is never learnt, which would leave only subnormal gradients.
---@param name "mlp"|"cnn"|"transformer"
---@param params neap.Tensor[]
---@return fun(x: neap.Tensor, labels: neap.Tensor): neap.Tensor
function models.adam_step(name, params)
  local model, opt = models[name](params), neap.optim.Adam(params, { lr = 1e-7 })
  return function(x, labels)
    local grads, loss = neap.grad(params, function()
      return nn.cross_entropy(model(x), labels)
    end)
    opt:step(grads)
    return loss
  end
end

return models
