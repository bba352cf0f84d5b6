local H = require "spec.support.helpers"
local neap = require "neap"

local nn = neap.nn

local function names(t)
  local list = {}
  for name in pairs(t) do
    list[#list + 1] = name
  end
  table.sort(list)
  return list
end

describe("nn functions", function()
  it("layer_norm agrees with its formula, also far from zero", function()
    H.seed(16)
    for _, size in ipairs { 1, 7, 32, 100, 5000 } do
      for _, dtype in ipairs(H.FLOATS) do
        local x, weight, bias = H.random({ 3, size }, dtype) + 50, H.random({ size }, dtype), H.random({ size }, dtype)
        local centred = x:cast "float64" - x:cast("float64"):mean(2, true)
        local normal = centred / ((centred * centred):mean(2, true) + 1e-5):sqrt()
        H.close(normal, nn.layer_norm(x), 5 * H.TOLERANCE[dtype])
        H.close(normal * weight + bias, nn.layer_norm(x, weight, bias), 5 * H.TOLERANCE[dtype])
      end
    end
    H.raises(function() nn.layer_norm(neap.ones { 2, 3 }, neap.ones { 2 }) end, "layer_norm: ", "{3}, got {2}")
  end)

  it("losses are means", function()
    local logits = neap.tensor { { 0, 0 }, { 1000, 0 } }
    H.close({ (math.log(2) + 1000) / 2 }, nn.cross_entropy(logits, { 1, 2 }))
    H.close({ 2.5 }, nn.mse_loss(neap.tensor { 1, 2 }, neap.tensor { 0, 4 }))
    H.raises(
      function() nn.cross_entropy(logits, { 1, 0 }) end,
      "cross_entropy: label 0 at position 2 is outside 1..2 (positions start at 1; add 1 to zero-based labels)"
    )
    H.raises(function() nn.cross_entropy(logits, { 1 }) end, "{2, 2} and {1}")
  end)
end)

describe("modules", function()
  it("name their parameters as PyTorch does", function()
    local model =
      nn.Sequential { nn.Linear(3, 4), nn.ReLU(), nn.Sequential { nn.LayerNorm(4), nn.Linear(4, 2, { bias = false }) } }
    assert.same({ "0.bias", "0.weight", "2.0.bias", "2.0.weight", "2.1.weight" }, names(model:parameters()))
    assert.same({ 5, 2 }, model(neap.ones { 5, 3 }):shape())
    assert.truthy(tostring(model):find("Sequential (32 parameters)\n  0: Linear(3, 4)\n  1: ReLU", 1, true))
  end)

  it("start Linear within its bound", function()
    local weight = nn.Linear(400, 100).weight
    H.close({ -0.05, 0.05, 0.05 / math.sqrt(3) }, neap.stack { weight:min(), weight:max(), weight:std() }, 3e-4)
  end)

  it("pass their arguments to their op", function()
    local x = neap.randn { 2, 3, 4 }
    H.close(x:leaky_relu(0.3), nn.LeakyReLU(0.3)(x), 0)
    H.close(x:gelu { approximate = "tanh" }, nn.GELU { approximate = "tanh" }(x), 0)
    H.close(x:softmax(3), nn.Softmax()(x), 0)
    H.close(x:flatten(2):tanh():sigmoid(), nn.Sequential { nn.Flatten(), neap.tanh, nn.Sigmoid() }(x), 0)
    H.raises(function() nn.Sequential { nn.ReLU } end, "call it to make a module")
    H.raises(function() nn.GELU { aproximate = "tanh" } end, "'aproximate'")
    H.raises(function() nn.Linear(1, 1).parameters() end, "with a colon")
    H.raises(function() nn.Linear(0, 1) end, "Linear: 'in_features'")
  end)

  it("can be the user's own, with buffers, lists and tied weights", function()
    local Net = nn.Module:extend "Net"
    function Net:init(size)
      self.layers = { nn.Linear(size, size, { bias = false }), nn.Linear(size, size, { bias = false }) }
      self.layers[2].weight = self.layers[1].weight
      self.layers[2].owner, self._cache = self, neap.ones { 1 }
      self:buffer("scale", neap.tensor(2))
    end
    function Net:forward(x) return self.layers[2](self.layers[1](x)) * self.scale end
    local net = Net(1)
    assert.same({ "layers.0.weight" }, names(net:parameters()))
    assert.same({ "layers.0.weight", "layers.1.weight", "scale" }, names(net:state()))
    net.layers[1].weight:fill_(3)
    local grads = neap.grad(net:parameters(), function() return net(neap.ones { 1 }) end)
    assert.equal(12, grads["layers.0.weight"]:item())
    assert.same({ false, true }, { net:eval().layers[2].training, net:train():to("cpu").layers[2].training })
  end)

  it("save a snapshot, and load all of it or nothing", function()
    local model = nn.Linear(2, 2)
    local saved = model:state()
    model.weight:fill_(0)
    H.raises(function() model:load_state { weight = saved.weight } end, "load_state: 'bias' is missing")
    H.raises(function() model:load_state { weight = saved.weight, bias = saved.weight } end, "{2}, got {2, 2}")
    H.raises(function() model:load_state { weight = saved.weight, bias = saved.bias, extra = 1 } end, "'extra'")
    assert.is_false(model.weight:any())
    assert.is_true(model:load_state(saved).weight:all())
  end)

  it("load any float dtype, and into an integer buffer only what it can hold", function()
    local model = nn.BatchNorm1d(1):to(H.DEVICE)
    local saved = model:state()
    saved.bias, saved.running_mean = H.tensor({ 3 }, "bfloat16"), H.tensor({ 4 }, "float64")
    for _, count in ipairs { 0.5, 0 / 0, 1e30 } do
      saved.num_batches_tracked = neap.tensor(count)
      H.raises(function() model:load_state(saved) end, "'num_batches_tracked' is int64, which cannot hold")
    end
    saved.num_batches_tracked = H.tensor(5, "float16")
    H.raises(function()
      neap.grad(model.weight, function() model:load_state(saved) end)
    end, "while a gradient")
    assert.is_false(model.bias:any() or model.running_mean:any())
    model:load_state(saved)
    assert.same({ 3, 4, 5 }, { model.bias[1], model.running_mean[1], model.num_batches_tracked:item() })
    assert.same({ "float32", "int64" }, { model.bias:dtype(), model.num_batches_tracked:dtype() })
  end)

  it("cast their float tensors in place, and an optimizer follows", function()
    for _, dtype in ipairs { "bfloat16", "float16", "float64" } do
      local model = nn.BatchNorm1d(1):to(H.DEVICE)
      model.tied = model.weight
      local params = model:parameters()
      local opt = neap.optim.Adam(params, { lr = 0.5 })
      model:cast(dtype)
      opt:step { tied = params.tied, bias = params.bias }
      H.close({ 0.5 }, model.weight, 1e-6)
      local dtypes = { params.tied:dtype(), model.running_var:dtype(), model.num_batches_tracked:dtype() }
      assert.same({ dtype, dtype, "int64" }, dtypes)
    end
    local model = nn.Linear(1, 1)
    H.raises(function() model:cast "int32" end, "cast: 'dtype' must be one of")
    H.raises(function()
      neap.freeze(function() model:cast "float16" end)
    end, "convert the module first")
    assert.equal("float32", model.weight:dtype())
  end)

  it("learn XOR, inside scopes", function()
    neap.seed(1)
    local x, y = neap.tensor { { 0, 0 }, { 0, 1 }, { 1, 0 }, { 1, 1 } }, { 1, 2, 2, 1 }
    local model = nn.Sequential { nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2) }
    local opt = neap.optim.Adam(model:parameters(), { lr = 0.05 })
    for _ = 1, 100 do
      neap.scope(function()
        opt:step((neap.grad(model:parameters(), function() return nn.cross_entropy(model(x), y) end)))
      end)
    end
    assert.same(y, model(x):argmax(2):totable())
  end)
end)
