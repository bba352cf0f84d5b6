local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

local optim = neap.optim

-- PyTorch's documented updates, for one number.
local function sgd(o, s, p, g)
  g = g + (o.weight_decay or 0) * p
  s.velocity = (o.momentum or 0) * (s.velocity or 0) + g
  return p - o.lr * (o.nesterov and g + o.momentum * s.velocity or s.velocity)
end

local function adam(o, s, p, g, decoupled)
  local beta1, beta2 = unpack(o.betas or { 0.9, 0.999 })
  if decoupled then
    p = p * (1 - o.lr * (o.weight_decay or 0.01))
  else
    g = g + (o.weight_decay or 0) * p
  end
  s.step, s.m, s.v = (s.step or 0) + 1, beta1 * (s.m or 0) + (1 - beta1) * g, beta2 * (s.v or 0) + (1 - beta2) * g * g
  return p - o.lr * s.m / (1 - beta1 ^ s.step) / (math.sqrt(s.v / (1 - beta2 ^ s.step)) + (o.eps or 1e-8))
end

local function adamw(o, s, p, g) return adam(o, s, p, g, true) end

local function rmsprop(o, s, p, g)
  local alpha = o.alpha or 0.99
  g = g + (o.weight_decay or 0) * p
  s.square, s.mean = alpha * (s.square or 0) + (1 - alpha) * g * g, alpha * (s.mean or 0) + (1 - alpha) * g
  local spread = math.sqrt(s.square - (o.centered and s.mean ^ 2 or 0)) + (o.eps or 1e-8)
  s.velocity = (o.momentum or 0) * (s.velocity or 0) + g / spread
  return p - o.lr * s.velocity
end

describe("optimizers", function()
  for i, case in ipairs {
    { "SGD", sgd, { lr = 0.1, weight_decay = 0.2 } },
    { "SGD", sgd, { lr = 0.1, momentum = 0.9 } },
    { "SGD", sgd, { lr = 0.1, momentum = 0.8, nesterov = true, weight_decay = 0.1 } },
    { "Adam", adam, { lr = 0.1 } },
    { "Adam", adam, { lr = 0.1, betas = { 0.7, 0.9 }, eps = 0.05, weight_decay = 0.3 } },
    { "AdamW", adamw, { lr = 0.1 } },
    { "RMSprop", rmsprop, { lr = 0.01 } },
    { "RMSprop", rmsprop, { lr = 0.1, alpha = 0.8, eps = 0.05, centered = true } },
    { "RMSprop", rmsprop, { lr = 0.01, momentum = 0.7, weight_decay = 0.2, centered = true } },
  } do
    local name, model, options = unpack(case)
    it(("%s follows its formula (%d)"):format(name, i), function()
      H.seed(i)
      for _, dtype in ipairs { "float32", "float64", "float16" } do
        local param = neap.randn({ 7, 5 }, { dtype = dtype }):transpose(1, 2)
        local opt, expected, states = optim[name]({ deep = { param } }, options), H.values(param), {}
        for step = 1, 4 do
          local grad = H.random({ 5, 7 }, dtype)
          opt.lr = options.lr / step
          opt:step { deep = { grad } }
          for j, g in ipairs(H.values(grad)) do
            states[j] = states[j] or {}
            expected[j] = model(setmetatable({ lr = opt.lr }, { __index = options }), states[j], expected[j], g)
          end
        end
        H.close(expected, param, 3 * H.TOLERANCE[dtype], dtype)
      end
    end)
  end

  it("update a shared tensor once, with its summed gradient", function()
    local w = neap.tensor(1)
    local params = { a = w, b = w }
    optim.SGD(params, { lr = 0.5 }):step((neap.grad(params, function() return params.a * 2 + params.b * 4 end)))
    assert.equal(-2, w:item())
  end)

  it("read every gradient before they write any parameter", function()
    local a, b = neap.tensor(1), neap.tensor(10)
    optim.SGD({ a, b }, { lr = 1 }):step { b, a }
    assert.same({ -9, 9 }, { a:item(), b:item() })
  end)

  it("go on from a saved state with the same bits", function()
    local a, grad = neap.randn { 9 }, neap.randn { 9 }
    local first = optim.Adam({ w = a }, { lr = 0.1 })
    first:step { w = grad }
    local b, saved = a:clone(), first:state()
    first:step { w = -grad }
    local second = neap.scope(optim.Adam, { w = b })
    second:load_state(saved)
    second:step { w = -grad }
    assert.is_true(neap.equal(a, b))
  end)

  it("change nothing when a step is refused", function()
    local params = { neap.ones { 2 }, neap.ones { 3 } }
    local opt = optim.Adam(params)
    H.raises(function() opt:step { params[1] } end, "Adam: the gradient of '2' must be a tensor, got nil")
    H.raises(function() opt:step { params[1], params[1] } end, "Adam: the gradient of '2'", "{3}", "{2}")
    H.raises(function() opt.step(params) end, "with a colon")
    H.raises(function() opt:load_state { step = neap.tensor(-1) } end, "'step' must be 0 or more")
    assert.same({ 1, 0 }, { params[1][1], opt:state().step:item() })
    H.raises(function() optim.SGD(params, { momentun = 0.9 }) end, "SGD: unknown option 'momentun'")
    H.raises(function() optim.Adam(params, { betas = { 1, 0.9 } }) end, "beta 1")
    H.raises(function() optim.RMSprop(params, { alpha = 1.5 }) end, "RMSprop: 'alpha'")
    H.raises(function() optim.AdamW(params, { lr = -1 }) end, "'lr' must be 0 or more")
    H.raises(function() optim.SGD(neap.nn.Linear(1, 1)) end, "parameters()")
  end)
end)

describe("clip_grad_norm", function()
  local clip = optim.clip_grad_norm

  it("scales to the limit, a shared tensor once, eagerly, compiled and frozen", function()
    local a, b = neap.zeros { 2 }, neap.zeros {}
    local function run() return clip({ a, deep = { again = a, b } }, 6.5) end
    for _, variant in ipairs { run, neap.compile(run), neap.freeze(run) } do
      for size, scale in pairs { [1] = 0.5, [0.25] = 1, [0] = 1 } do
        a:copy_(neap.tensor { 3, -4 } * size)
        b:fill_(12 * size)
        H.close({ 13 * size }, variant())
        H.close(neap.tensor { 3, -4, 12 } * (size * scale), neap.cat { a, b:unsqueeze(1) })
      end
    end
  end)

  it("sums and scales halves in float32", function()
    local grad = neap.full({ 100 }, 60000, { dtype = "float16" })
    local norm = clip(grad, 0.006)
    assert.equal("float32", norm:dtype())
    H.close({ 6e5 }, norm)
    H.close({ 1 }, grad:cast("float32"):mean() / 6e-4, 2e-3)
  end)

  it("changes nothing when it is refused", function()
    local grad = neap.ones { 4 }
    H.raises(function() clip({ grad, neap.ones({ 1 }):expand { 2 } }, 1) end, "clip_grad_norm: ", "expanded")
    H.raises(function() clip({ grad, H.tensor(1, "int32") }, 1) end, "gradient '2' must have a float dtype")
    H.raises(function() clip(grad, -1) end, "optim_spec.lua:", "'max' must be a number from 0")
    assert.same({ 2, 4 }, { clip(grad, math.huge):item(), grad:sum():item() })
  end)
end)
