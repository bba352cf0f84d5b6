local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

local function truth(condition) return condition and 1 or 0 end

local function sigmoid(x) return 1 / (1 + math.exp(-x)) end

-- By a series of positive terms, which loses no digits.
local function erf(x)
  local term, sum = x, x
  for n = 1, 200 do
    term = term * 2 * x * x / (2 * n + 1)
    sum = sum + term
  end
  return 2 / math.sqrt(math.pi) * math.exp(-x * x) * sum
end

local MODELS = {
  neg = function(x) return -x end,
  abs = math.abs,
  sign = function(x) return truth(x > 0) - truth(x < 0) end,
  relu = function(x) return math.max(x, 0) end,
  floor = math.floor,
  ceil = math.ceil,
  round = function(x) return x % 1 == 0.5 and 2 * math.floor(x / 2 + 0.5) or math.floor(x + 0.5) end,
  isnan = function(x) return truth(x ~= x) end,
  logical_not = function(x) return truth(x == 0) end,
  exp = math.exp,
  expm1 = function(x) return math.exp(x) - 1 end,
  log = math.log,
  log1p = function(x) return math.log(1 + x) end,
  sqrt = math.sqrt,
  rsqrt = function(x) return 1 / math.sqrt(x) end,
  sin = math.sin,
  cos = math.cos,
  tan = math.tan,
  tanh = function(x) return 1 - 2 / (math.exp(2 * x) + 1) end,
  erf = erf,
  sigmoid = sigmoid,
  silu = function(x) return x * sigmoid(x) end,
  softplus = function(x) return math.log(1 + math.exp(x)) end,
  gelu = function(x) return x * (1 + erf(x / math.sqrt(2))) / 2 end,
  leaky_relu = function(x, slope) return x > 0 and x or x * slope end,
  add = function(x, y) return x + y end,
  sub = function(x, y) return x - y end,
  mul = function(x, y) return x * y end,
  div = function(x, y) return x / y end,
  pow = function(x, y) return x ^ y end,
  mod = function(x, y) return x % y end,
  floor_div = function(x, y) return math.floor(x / y) end,
  minimum = math.min,
  maximum = math.max,
  atan2 = rawget(math, "atan2") or math.atan,
  eq = function(x, y) return truth(x == y) end,
  ne = function(x, y) return truth(x ~= y) end,
  lt = function(x, y) return truth(x < y) end,
  le = function(x, y) return truth(x <= y) end,
  gt = function(x, y) return truth(x > y) end,
  ge = function(x, y) return truth(x >= y) end,
  logical_and = function(x, y) return truth(x ~= 0 and y ~= 0) end,
  logical_or = function(x, y) return truth(x ~= 0 or y ~= 0) end,
  where = function(condition, x, y) return condition == 1 and x or y end,
  clamp = function(x, low, high) return math.min(math.max(x, low), high) end,
}

local function broadcastable(shape)
  local smaller = { select(H.pick { 1, 1, 2 }, unpack(shape)) }
  for d = 1, #smaller do
    smaller[d] = H.pick { smaller[d], smaller[d], 1 }
  end
  return smaller
end

local function operands_for(name, count, dtype)
  local shape, operands = H.shape(1, 2500), {}
  for i = 1, count do
    operands[i] = H.random(i == 1 and shape or broadcastable(shape), name == "where" and i == 1 and "bool" or dtype)
  end
  if name == "pow" then operands[2] = operands[2]:abs() % (dtype:find "float" and 3 or 2) end
  if name == "mod" or name == "floor_div" then operands[2] = neap.where(operands[2]:abs():lt(1), 2, operands[2]) end
  return shape, operands
end

describe("each elementwise op", function()
  for _, op in ipairs(neap.ops()) do
    if op.group == "tensor" and op.params[1].kind == "operand" and not op.question then
      it(op.name .. " agrees with plain Lua in any dtype and layout", function()
        local model, count = assert(MODELS[op.name], "this op needs a model"), 0
        for _, param in ipairs(op.params) do
          count = count + truth(param.kind == "operand")
        end
        H.seed(#op.name)
        for _, dtype in ipairs {
          "float32",
          "float32",
          "float32",
          "float64",
          "float16",
          "bfloat16",
          "uint8",
          "int8",
          "int16",
          "int32",
          "int64",
        } do
          local shape, operands = operands_for(op.name, count, dtype)
          local a, b, c =
            H.reader(operands[1]), H.reader(operands[2] or operands[1]), H.reader(operands[3] or operands[1])
          local expected = H.each(shape, function(p) return model(unpack({ a(p), b(p), c(p) }, 1, count)) end)
          local result = op.call(unpack(operands))
          for i, value in ipairs(result:dtype() == "uint8" and expected or {}) do
            expected[i] = value % 256
          end
          H.close(expected, result, nil, dtype)
        end
      end)
    end
  end
end)

describe("elementwise ops", function()
  it("are operators, with a number on either side", function()
    local t = neap.tensor { 1, 4 }
    H.close(
      { 3, 6, 1, -2, 2, 8, 8, 2, 1, 2, 0, 3, -1, -4 },
      neap.cat { t + 2, 2 - t, t * 2, 8 / t, t ^ 0.5, 7 % t, -t }
    )
    H.raises(function() return t < t end, "use lt")
    H.raises(function() return t + neap.ones { 3 } end, "add: shapes {2} and {3} do not broadcast")
    H.raises(function() return t:add(t, 2) end, "add: argument 3 (2) is one too many")
  end)

  it("promote as PyTorch does", function()
    local function vector(dtype) return neap.ones({ 2 }, { dtype = dtype }) end
    for expected, result in pairs {
      int16 = vector "uint8" + vector "int8",
      float32 = vector "float16" + vector "bfloat16",
      float16 = vector "int64" * vector "float16",
      uint8 = vector "uint8" + 2,
      int64 = vector "bool" + 2,
      int8 = vector "int8" + neap.ones({}, { dtype = "int64" }),
      float64 = vector "int32" + neap.ones({}, { dtype = "float64" }),
      bfloat16 = vector "bfloat16" * 0.1,
      bool = vector "bool" + true,
    } do
      assert.equal(expected, result:dtype())
    end
    assert.same({ "float32", "float32" }, { (vector "int64" * 0.5):dtype(), (vector "int8" / 300):dtype() })
    H.raises(function() return vector "uint8" + 256 end, "add: uint8 cannot hold 256")
    H.raises(function() return -vector "bool" end, "neg: is not defined for bool")
  end)

  it("compare a number in the tensor's own precision", function()
    for _, dtype in ipairs(H.FLOATS) do
      assert.is_true(H.tensor({ 0.1 }, dtype):eq(0.1):all(), dtype)
    end
  end)

  it("wrap integers, and never trap on them", function()
    assert.same({ -128, 144 }, { (H.tensor({ 127 }, "int8") + 1)[1], (H.tensor({ 200 }, "uint8") * 2)[1] })
    for dtype, lowest in pairs { int32 = -2 ^ 31, int64 = -2 ^ 63 } do
      local t = neap.full({ 19 }, lowest, { dtype = dtype })
      assert.is_true(neap.equal(t, t:floor_div(-1)))
      assert.is_false((t % -1):any())
      H.raises(function() return t % 0 end, "mod: integer division by zero")
      H.raises(function() t:floor_div(neap.range(-4, 14, { dtype = dtype })) end, "floor_div: ", "position 5")
      H.raises(function() return t ^ -1 end, "negative power -1")
    end
    H.raises(function() return H.tensor({ 7 }, "int32") % H.tensor(2 ^ 32, "int64") end, "division by zero")
    assert.same({ 0, 1, -1, 8 }, (H.tensor({ 2, 1, -1, 2 }, "int32") ^ H.tensor({ -1, -3, -3, 3 }, "int32")):totable())
  end)

  it("treat NaN and infinity as PyTorch does", function()
    local nan, inf = 0 / 0, math.huge
    for _, dtype in ipairs(H.FLOATS) do
      local t = H.tensor({ nan, inf, -inf }, dtype)
      H.close({ nan, inf, 0 }, t:exp())
      H.close({ nan, 1, -1 }, t:tanh())
      H.close({ nan, 1, -1 }, t:erf())
      H.close({ nan, 1, 0 }, t:sigmoid())
      H.close({ nan, inf, 0 }, t:relu())
      H.close({ nan, inf, 0 }, t:softplus())
      H.close({ nan, inf, 1 }, neap.maximum(1, t))
      H.close({ nan, 1, -inf }, neap.minimum(t, 1))
      H.close({ nan, 1, -1 }, t:clamp(-1, 1))
      H.close({ nan, 3, -inf }, 3 % t)
      H.close({ 1, 1, 1 }, t ^ 0)
    end
  end)

  it("give each element a result that its neighbours do not affect", function()
    neap.seed(1)
    local calm = neap.randn { 500 } * 30
    local wild = neap.stack({ calm, calm * 1e6 }, 2):flatten()
    for _, name in ipairs { "sin", "cos", "tan", "expm1" } do
      assert.is_true(neap.equal(neap[name](calm), neap[name](wild):slice(1, 1, -1, 2)), name)
    end
    assert.is_true(neap.equal(calm % 1e-2, (wild % 1e-2):slice(1, 1, -1, 2)))
  end)

  it("give in bfloat16 the rounded result of float32, for any length and layout", function()
    neap.seed(3)
    local specials = neap.tensor { 0 / 0, math.huge, -math.huge, -0.0, 1e-39, 3.38e38 }
    for _, width in ipairs { 1, 7, 16, 33, 64, 101 } do
      local function draw()
        local values = neap.cat { specials, neap.randn { 20 } * 9 }
        return values:index_select(1, neap.randint(1, #values, { 40 * width })):cast "bfloat16"
      end
      local a, b = draw():reshape { 40, width }, draw():reshape({ width, 40 }):transpose(1, 2)
      local function check(name, x, y)
        local got, want = neap[name](x, y), neap[name](x:cast "float32", y and y:cast "float32"):cast "bfloat16"
        assert.is_true(got:eq(want):logical_or(got:isnan():logical_and(want:isnan())):all(), name)
      end
      for name in ("neg abs relu floor ceil round sqrt"):gmatch "%S+" do
        check(name, a)
      end
      for name in ("add sub mul div minimum maximum"):gmatch "%S+" do
        for _, other in ipairs { b, b[2], b:slice(2, 1, 1) } do
          check(name, a, other)
        end
      end
    end
  end)

  it("answer questions with Lua booleans", function()
    local t = neap.tensor { 0, 1 }
    assert.same({ true, false, false, true }, { t:any(), t:all(), neap.zeros({ 0 }):any(), neap.zeros({ 0 }):all() })
    assert.same(
      { true, false, false },
      { neap.equal(t, t:clone()), neap.equal(t, t + 1), neap.equal(t, t:unsqueeze(1)) }
    )
    assert.same({ false, true }, { neap.allclose(t, t + 0.01), neap.allclose(t, t + 0.01, { atol = 0.02 }) })
    assert.same({ true, false }, { neap.allclose(1 / t, 1 / t), neap.allclose(t, 1 / t) })
  end)
end)
