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

describe("a slip of the caller's gets neap's own words:", function()
  it("a dot for a colon, on any method of a module or a bar", function()
    local layer, x, bar = neap.nn.Conv2d(1, 1, 1), neap.ones { 1, 1, 1 }, neap.progress(2)
    local Own = neap.nn.Module:extend "Own"
    function Own:forward() return self.name end
    for object, names in pairs { [layer] = "forward describe init", [Own()] = "forward", [bar] = "step finish" } do
      for name in names:gmatch "%a+" do
        H.raises(function() object[name](x) end, name .. ": is a method")
      end
    end
    H.raises(function() Own.extend {} end, "extend: is a method")
  end)

  it("a buffer under the name of a method", function()
    local module = neap.nn.ReLU()
    H.raises(function() module:buffer("forward", neap.ones {}) end, "buffer: 'name' must be one that is not in use")
    module:buffer("count", neap.ones {})
    module:buffer("count", neap.zeros {})
    assert.equal(0, module:state().count:item())
  end)

  it("a bad setting for a module that exists, which keeps its old one", function()
    local dropout = neap.nn.Dropout(0.25)
    H.raises(function() dropout:init {} end, "Dropout: 'p'")
    assert.equal("Dropout(0.25)", dropout:describe())
  end)

  it("a scope around a table that cannot be called", function()
    H.raises(function() neap.scope {} end, "scope: 'fn' must be a function, got a table")
  end)

  it("a bar that is called with anything but its last step", function()
    H.raises(function() neap.progress(2)(nil, {}) end, "progress: the step before must be a whole number")
  end)

  it("a schedule whose optimizer's rate is no longer a number", function()
    local opt = neap.optim.SGD(neap.ones { 1 })
    local schedule = neap.optim.lr_scheduler.StepLR(opt, 1)
    opt.lr = {}
    H.raises(function() schedule:step() end, "StepLR: the optimizer's 'lr' must be a number")
  end)

  it("a split into more pieces than could ever be held", function()
    H.raises(function() neap.zeros({ 2 ^ 40, 0 }):split(1) end, "split: shape", "more than 16777216 pieces")
  end)

  it("the type int64_t in place of a value of it #ffi", function()
    local int64 = require("ffi").typeof "int64_t"
    H.raises(function() neap.tensor(int64) end, "tensor: element 1 must be a number")
    local same_bits = int64(tonumber(int64))
    assert.equal(tonumber(same_bits), neap.tensor(same_bits):item())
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
