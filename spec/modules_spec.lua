local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

local nn = neap.nn

-- Irregular values that are easy to make in Python too.
local function wave(shape, phase)
  return (neap.range(1, H.numel(shape), 1, { dtype = "float64" }) ^ 2 * 0.37 + (phase or 0)):sin():reshape(shape)
end

-- One number that depends on every element of the tensors, and on its place.
local function digest(tensors)
  local total = H.tensor(0, "float64")
  for _, t in pairs(tensors) do
    total = total + (neap.is_tensor(t) and (t * wave(t:shape(), 1)):sum() or digest(t))
  end
  return total
end

local function shapes_text(tensors)
  local texts = {}
  for i, t in ipairs(tensors) do
    texts[i] = neap.is_tensor(t) and table.concat(t:shape(), "x") or shapes_text(t)
  end
  return table.concat(texts, " ")
end

-- Each tensor's values depend on the place of its name in the order of all, so a wrong name shows too.
local function load_waves(module)
  local saved, names = module:state(), {}
  for name in pairs(saved) do
    names[#names + 1] = name
  end
  table.sort(names)
  for i, name in ipairs(names) do
    saved[name] = name == "num_batches_tracked" and neap.tensor(2)
      or wave(saved[name]:shape(), i) / 2 + (name == "running_var" and 1 or 0)
  end
  module:load_state(saved)
end

local x, padding = wave { 3, 2, 4 }, neap.tensor { { false, false, true }, { false, true, false } }

-- A module, its arguments, and from PyTorch 2.13: the shapes of the results, and the digests of the results, of the
-- gradients of that digest, and of the state afterwards.
local CASES = {
  {
    nn.Conv2d(4, 2, { 3, 2 }, { stride = { 2, 1 }, padding = 1, dilation = { 1, 2 }, groups = 2 }),
    { wave { 2, 4, 5, 4 } },
    "2x2x3x4",
    { 12.9942222, 20.1071058, 5.56385498 },
  },
  {
    nn.Conv2d(1, 2, { 2, 3 }, { padding = "same", bias = false }),
    { wave { 1, 4, 4 } },
    "2x4x4",
    { 3.47667749, 6.95335499, 3.07066575 },
  },
  {
    nn.Conv2d(1, 1, 3, { padding = "valid" }),
    { wave { 1, 4, 4 } },
    "1x2x2",
    { 0.41700773, -0.0802184043, 1.84147354 },
  },
  {
    nn.Conv2d(1, 1, 4, { padding = "same", padding_mode = "reflect" }),
    { wave { 1, 3, 4 } },
    "1x3x4",
    { 2.62542116, 6.26619145, 3.40129514 },
  },
  {
    nn.Conv2d(1, 1, 4, { padding = "same", padding_mode = "replicate" }),
    { wave { 1, 3, 4 } },
    "1x3x4",
    { 1.84722839, 12.8163842, 3.40129514 },
  },
  {
    nn.Conv2d(1, 1, 4, { padding = "same", padding_mode = "circular" }),
    { wave { 1, 3, 4 } },
    "1x3x4",
    { 8.89860066, 17.8091799, 3.40129514 },
  },
  {
    nn.MaxPool2d(2),
    { wave { 2, 5, 4 } },
    "2x2x2",
    { 2.34264796, 0, 0 },
  },
  {
    nn.AvgPool2d(3, { stride = 2, padding = 1 }),
    { wave { 2, 5, 4 } },
    "2x3x2",
    { 0.506748174, 0, 0 },
  },
  {
    nn.AdaptiveAvgPool2d(1),
    { wave { 2, 2, 4, 6 } },
    "2x2x1x1",
    { -0.157538614, 0, 0 },
  },
  {
    nn.AdaptiveAvgPool2d(2),
    { wave { 2, 2, 4, 6 } },
    "2x2x2x2",
    { 0.679161837, 0, 0 },
  },
  {
    nn.AdaptiveAvgPool2d { 3, 4 },
    { wave { 2, 2, 4, 6 } },
    "2x2x3x4",
    { 1.57848745, 0, 0 },
  },
  {
    nn.BatchNorm2d(2),
    { wave { 3, 2, 2, 2 } },
    "3x2x2x2",
    { 0.632190402, 11.2083298, 3.80698986 },
  },
  {
    nn.BatchNorm2d(2, { eps = 0.1 }):eval(),
    { wave { 3, 2, 2, 2 } },
    "3x2x2x2",
    { 0.807591121, 11.0915037, 2.80280301 },
  },
  {
    nn.BatchNorm1d(2, { momentum = false, affine = false }),
    { wave { 3, 2, 4 } },
    "3x2x4",
    { 8.44167483, 0, 4.1373166 },
  },
  {
    nn.BatchNorm1d(2, { track_running_stats = false }):eval(),
    { wave { 3, 2 } },
    "3x2",
    { 1.04273656, 2.85289304, 0.90849023 },
  },
  {
    nn.LayerNorm { 2, 3 },
    { wave { 2, 2, 3 } },
    "2x2x3",
    { -0.506928749, 1.06531241, 3.48541851 },
  },
  {
    nn.RMSNorm(3),
    { wave { 2, 3 } / 100 },
    "2x3",
    { -0.416278231, -0.832556463, 1.0992218 },
  },
  {
    nn.Embedding(3, 2, { padding_idx = -1 }),
    { { { 1, 3 }, { 1, 2 } } },
    "2x2x2",
    { 0.985664528, 0.704967185, 2.02938101 },
  },
  {
    nn.EmbeddingBag(3, 2),
    { { 1, 3, 1, 2 }, { 1, 4, 4 } },
    "3x2",
    { 1.05977233, 2.11954466, 2.02938101 },
  },
  {
    nn.EmbeddingBag(3, 2, { padding_idx = 1 }),
    { { { 1, 3, 2 }, { 1, 1, 1 } } },
    "2x2",
    { -0.164901948, -0.329803896, 2.02938101 },
  },
  {
    nn.EmbeddingBag(3, 2, { mode = "sum" }),
    { { 1, 3, 1 }, { 1, 3 }, wave { 3 } },
    "2x2",
    { 0.235125102, 0.470250203, 2.02938101 },
  },
  {
    nn.MultiheadAttention(4, 2),
    { x, x, x, { key_padding_mask = padding, is_causal = true } },
    "3x2x4",
    { -0.723224621, -1.26628576, 7.32148692 },
  },
  {
    nn.MultiheadAttention(4, 2),
    { x, x, x, { key_padding_mask = padding, is_causal = true, need_weights = true } },
    "3x2x4 2x3x3",
    { 1.89633385, -1.4991421, 7.32148692 },
  },
  {
    nn.MultiheadAttention(4, 2, { kdim = 3, vdim = 1, batch_first = true, bias = false }),
    {
      wave { 2, 1, 4 },
      wave { 2, 3, 3 },
      wave { 2, 3, 1 },
      { attn_mask = wave { 4, 1, 3 }, key_padding_mask = padding },
    },
    "2x1x4",
    { -0.00927707129, -0.863296817, 3.54939589 },
  },
  {
    nn.MultiheadAttention(4, 2, { dropout = 0.5 }):eval(),
    {
      wave { 2, 4 },
      wave { 3, 4 },
      -wave { 3, 4 },
      { attn_mask = padding, need_weights = true, average_attn_weights = false },
    },
    "2x4 2x2x3",
    { 0.572347138, 1.23244752, 7.32148692 },
  },
  {
    nn.TransformerEncoderLayer(4, 2, { dim_feedforward = 3 }):eval(),
    { x, { src_key_padding_mask = padding } },
    "3x2x4",
    { -2.52381629, -4.6719707, -13.1079212 },
  },
  {
    nn.TransformerEncoderLayer(4, 1, { dropout = 0, norm_first = true, activation = "gelu", bias = false }),
    { x, { is_causal = true } },
    "3x2x4",
    { 3.52069352, -5.89183264, 3117.14125 },
  },
  {
    nn.LSTM(4, 2, { num_layers = 2, bidirectional = true }),
    { x, { wave { 4, 2, 2 }, -wave { 4, 2, 2 } } },
    "3x2x4 4x2x2 4x2x2",
    { -0.729137678, -1.60700597, 7.22361156 },
  },
  {
    nn.LSTM(4, 3, { batch_first = true, bias = false }),
    { wave { 5, 4 } },
    "5x3 1x3 1x3",
    { 0.0534240059, -2.32790616, 19.1208484 },
  },
  {
    nn.GRU(4, 3, { num_layers = 2, batch_first = true, dropout = 0.5 }):eval(),
    { x, wave { 2, 3, 3 } },
    "3x2x3 2x3x3",
    { 0.771335859, 0.864979956, 11.6202337 },
  },
}

describe("modules give PyTorch's results", function()
  for i, case in ipairs(CASES) do
    local module, arguments, shapes, digests = unpack(case)
    it(("in %s (%d), eagerly, compiled and frozen"):format(module:describe(), i), function()
      local params = module:cast("float64"):to(H.DEVICE):parameters()
      local function run()
        return neap.grad(params, function()
          local results = { module(unpack(arguments)) }
          return digest(results), results
        end)
      end
      for _, variant in ipairs { run, neap.compile(run), neap.freeze(run) } do
        load_waves(module)
        local grads, total, results = variant()
        assert.equal(shapes, shapes_text(results))
        H.close(digests, neap.stack { total, digest(grads), digest(module:state()) }, 1e-8)
      end
    end)
  end
end)

describe("modules", function()
  before_each(function() H.seed(3) end)

  it("start with PyTorch's distributions", function()
    local attention, bag = nn.MultiheadAttention(64, 4), nn.EmbeddingBag(200, 50, { padding_idx = 2 })
    for t, bound in pairs {
      [nn.Conv2d(8, 400, { 3, 2 }, { groups = 2 }).weight] = 24 ^ -0.5,
      [nn.GRU(100, 25, { dtype = "bfloat16" }).weight_ih_l0] = 0.2,
      [attention.in_proj_weight] = math.sqrt(6 / 256),
      [nn.MultiheadAttention(64, 4, { kdim = 200 }).k_proj_weight] = math.sqrt(6 / 264),
    } do
      local unit = t:cast "float32" / bound
      H.close({ -1, 1, 3 ^ -0.5 }, neap.stack { unit:min(), unit:max(), unit:std() }, 0.01)
    end
    H.close({ 0, 1 }, neap.stack { bag.weight:mean(), bag.weight:std() }, 0.03)
    assert.is_false(bag.weight[2]:any() or attention.in_proj_bias:any() or attention.out_proj.bias:any())
    local norm = nn.BatchNorm1d(1):state()
    H.close({ 1, 0, 0, 1 }, neap.cat { norm.weight, norm.bias, norm.running_mean, norm.running_var })
    assert.equal("int64", norm.num_batches_tracked:dtype())
  end)

  it("drop out while training only, afresh in each run of a plan", function()
    for module, arguments in pairs {
      [nn.Dropout()] = { x },
      [nn.LSTM(4, 8, { num_layers = 2, dropout = 0.5 })] = { x },
      [nn.MultiheadAttention(4, 2, { dropout = 0.5 })] = { x, x, x },
      [nn.TransformerEncoderLayer(4, 2, { dim_feedforward = 8 })] = { x },
    } do
      module:cast("float64"):to(H.DEVICE)
      local plan = neap.freeze(function() return (module(unpack(arguments))) end)
      assert.is_false(plan():equal(plan()), module.name)
      assert.is_true(module:eval()(unpack(arguments)):equal((module(unpack(arguments)))), module.name)
    end
    local single = nn.GRU(4, 2, { dropout = 1, dtype = "float64", device = H.DEVICE })
    assert.is_true(single(x):all(), "the last layer has no dropout")
    assert.equal(x, nn.Identity()(x))
  end)

  it("give zeros, and finite gradients, for a query that may see no key", function()
    local module = nn.MultiheadAttention(4, 2, { dtype = "float64", device = H.DEVICE })
    local hidden = neap.tensor { { true, true, true }, { false, false, true } }
    for _, need_weights in ipairs { false, true } do
      local grads, _, y = neap.grad(module:parameters(), function()
        local y = module(x, x, x, { key_padding_mask = hidden, need_weights = need_weights })
        return y:sum(), y
      end)
      assert.same({ false, true }, { y:select(2, 1):any(), y:select(2, 2):all() })
      assert.is_false(digest(grads):isnan():any())
    end
  end)

  it("describe an embedding whose weight was replaced by one of another rank", function()
    local embedding = nn.Embedding(5, 3)
    assert.equal("Embedding(5, 3)", embedding:describe())
    embedding.weight = neap.ones { 2 }
    assert.equal("Embedding(2)", embedding:describe())
  end)

  it("keep a half dtype", function()
    for _, dtype in ipairs { "float16", "bfloat16" } do
      local half = x:cast(dtype)
      for module, arguments in pairs {
        [nn.Sequential { nn.Conv2d(3, 3, 1), nn.BatchNorm1d(2, { momentum = false }), nn.RMSNorm(4) }] = { half },
        [nn.EmbeddingBag(3, 2, { padding_idx = 1 })] = { { { 1, 2, 3 } } },
        [nn.TransformerEncoderLayer(4, 2, { dim_feedforward = 8 })] = { half, { src_key_padding_mask = padding } },
        [nn.LSTM(4, 2)] = { half },
      } do
        assert.equal(dtype, module:cast(dtype):to(H.DEVICE)(unpack(arguments)):dtype())
      end
    end
  end)

  it("refuse bad settings at the user's line, before they draw", function()
    local draws = neap.random_state()
    for text, make in pairs {
      ["Conv2d: 2 groups must divide"] = function() nn.Conv2d(3, 4, 1, { groups = 2 }) end,
      ["'same' needs a stride of 1, got 2"] = function() nn.Conv2d(1, 1, 3, { padding = "same", stride = 2 }) end,
      ["one of 'same', 'valid', got 'full'"] = function() nn.Conv2d(1, 1, 3, { padding = "full" }) end,
      ["'size' must be a number or {h, w}"] = function() nn.Conv2d(1, 1, { 3 }) end,
      ["MaxPool2d: a padding of 2 is more than half"] = function() nn.MaxPool2d(3, { padding = 2 }) end,
      ["Dropout: 'p' must be a number from 0 to 1"] = function() nn.Dropout(1.5) end,
      ["BatchNorm2d: 'momentum'"] = function() nn.BatchNorm2d(1, { momentum = true }) end,
      ["1..3 (positions start at 1), got 0"] = function() nn.Embedding(3, 2, { padding_idx = 0 }) end,
      ["EmbeddingBag: 'mode'"] = function() nn.EmbeddingBag(3, 2, { mode = "max" }) end,
      ["3 heads do not divide the size, 4"] = function() nn.TransformerEncoderLayer(4, 3) end,
      ["LSTM: unknown option 'layers'"] = function() nn.LSTM(1, 1, { layers = 2 }) end,
      ["GRU: 'dtype' must be one of"] = function() nn.GRU(1, 1, { dtype = "int32" }) end,
      ["item 1 is the class LSTM"] = function() nn.Sequential { nn.LSTM } end,
    } do
      H.raises(make, "modules_spec.lua:", text)
    end
    assert.is_true(draws:equal(neap.random_state()))
  end)

  it("refuse bad inputs at the user's line", function()
    local place = { dtype = "float64", device = H.DEVICE }
    local attention, lstm, norm = nn.MultiheadAttention(4, 2, place), nn.LSTM(4, 2, place), nn.BatchNorm1d(4, place)
    local reflecting = nn.Conv2d(3, 1, 1, { padding = 2, padding_mode = "reflect" })
    for text, call in pairs {
      ["'key' must be a tensor, got nil"] = { attention, x },
      ["'value' must have shape {3, 2, 4}, got {2, 2, 4}"] = { attention, x, x, wave { 2, 2, 4 } },
      ["{3, 3} or {4, 3, 3}, got {2, 3}"] = { attention, x, x, x, { attn_mask = padding } },
      ["must be bool or float, got int64"] = { attention, x, x, x, { key_padding_mask = padding:cast "int64" } },
      ["{length, n, 4} or {length, 4}, got {3}"] = { lstm, wave { 3 } },
      ["has no steps"] = { lstm, x:slice(1, 1, 0) },
      ["the state must be { h, c }"] = { lstm, x, x },
      ["'c' must have shape {1, 2, 2}, got {2, 2}"] = { lstm, x, { wave { 1, 2, 2 }, wave { 2, 2 } } },
      ["'h' must be float64 like the input"] = { lstm, x, { neap.ones { 1, 2, 2 }, wave { 1, 2, 2 } } },
      ["{n, 4} or {n, 4, length}, got {3, 2, 4}"] = { norm, x },
      ["batch_norm: "] = { norm, wave { 1, 4 } },
      ["too small for 'reflect' padding of 2"] = { reflecting, x },
      ["RMSNorm: the last sizes must be {3, 4}"] = { nn.RMSNorm { 3, 4 }, x },
      ["needs the mode 'sum'"] = { nn.EmbeddingBag(1, 1, place), { 1 }, { 1 }, wave { 1 } },
    } do
      H.raises(function() call[1](unpack(call, 2)) end, "modules_spec.lua:", text)
    end
    assert.equal(0, norm.num_batches_tracked:item())
  end)

  it("can be extended before their first use #cpu", function()
    local code = [[
      local nn = require("neap").nn
      local Wide = nn.GRU:extend "Wide"
      function Wide:init(size) nn.GRU.init(self, size, 2 * size) end
      print(Wide(1))]]
    assert.same({ "Wide(1, 2) (30 parameters)\n", 0 }, { H.run(code) })
  end)
end)
