local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

describe("an error", function()
  it("starts with the user's line and the op that the user called", function()
    local x = neap.ones { 2, 3 }
    for text, call in pairs {
      ["add: "] = function() local _ = x + neap.ones { 2 } end,
      ["mse_loss: shapes {2, 3} and {2}"] = function() neap.nn.mse_loss(x, neap.ones { 2 }) end,
      ["linear: "] = function() neap.nn.Sequential { neap.nn.Linear(2, 2) }(x) end,
      ["t[i]: "] = function() local _ = x[1][4] end,
      ["SGD: "] = function() neap.optim.SGD(x, { speed = 1 }) end,
    } do
      local message = H.raises(call)
      local start = ("errors_spec.lua:%d: %s"):format(debug.getinfo(call).linedefined, text)
      assert.truthy(message:find(start, 1, true), message)
    end
  end)
end)

describe("any op, given any arguments,", function()
  local freed = neap.ones { 2 }
  freed:free()

  local function junk()
    return H.pick {
      false,
      "x",
      0,
      -1,
      0.5,
      0 / 0,
      1 / 0,
      2 ^ 62,
      -2 ^ 63,
      H.HIGHEST_INT64,
      {},
      { 0 },
      { {} },
      { "x" },
      { x = 1 },
      { 2 ^ 62, 2 ^ 62 },
      print,
      io.stdout,
      H.IS_LUAJIT and rawget(_G, "newproxy")() or io.stderr,
      freed,
      { freed },
    }
  end

  local function small_tensor(dtypes)
    local shape = {}
    for d = 1, H.pick { 0, 1, 1, 2, 2, 2, 3, 8 } do
      shape[d] = H.pick { 0, 1, 2, 2, 2, 2, 2, 3 }
    end
    return H.random(shape, H.pick(dtypes or { "float32", H.pick(H.DTYPES) }))
  end

  local function small() return math.random(-2, 3) end

  local PLAUSIBLE = {
    tensor = small_tensor,
    operand = function() return math.random(4) == 1 and small() or small_tensor() end,
    index = function() return small_tensor(H.INTEGERS):clamp(H.pick { 0, 1, 1 }, 2) end,
    tensors = function()
      return H.each({ math.random(0, 2) }, function() return small_tensor() end)
    end,
    sizes = function() return H.each({ math.random(0, 3) }, small) end,
    integers = function() return H.pick { small(), { small(), small() }, { 2, 2 }, small_tensor(H.INTEGERS) } end,
    dims = function() return H.pick { small(), { small(), small() } } end,
    flag = function() return math.random(2) == 1 end,
    dtype = function() return H.pick(H.DTYPES) end,
    device = function() return H.DEVICE end,
    choice = function() return "tanh" end,
  }

  local function arguments(op)
    local args, options, count = {}, {}, 0
    for i, param in ipairs(op.params) do
      local value = (math.random(12) == 1 and junk or PLAUSIBLE[param.kind] or small)()
      if param.optional and math.random(3) == 1 then value = nil end
      if param.named then
        options[param.name] = value
      else
        args[i], count = value, i
      end
    end
    args[count + 1] = next(options) and options or nil
    return args, count + 1
  end

  for _, op in ipairs(neap.ops()) do
    it(op.name .. " returns, or raises under its name and changes nothing", function()
      H.seed(#op.name)
      for _ = 1, 150 do
        local args, count = arguments(op)
        local first = neap.is_tensor(args[1]) and args[1] ~= freed and args[1]
        local before = first and first:clone()
        local ok, result = pcall(op.call, unpack(args, 1, count))
        if ok then
          ok, result = pcall(neap.synchronize)
        end
        if not ok then assert.truthy(result:find(op.name .. ": ", 1, true), result) end
        if first and not (ok and op.effect == "writes") then assert.is_true(neap.equal(before, first)) end
        if ok and first and op.effect ~= "writes" and not op.question and first:dtype():find "float" then
          local grad = neap.grad(first, function() return op.call(unpack(args, 1, count)):cast("float32"):sum() end)
          assert.same(first:shape(), grad:shape())
        end
      end
    end)
  end
end)
