-- The limits of docs/limits.md that no spec of their own subject has. huge.lua has those that take gigabytes.
local H = require "spec.support.helpers"
local neap = require "neap"

local function spread(shape, dtype) return neap.zeros({}, { dtype = dtype }):expand(shape) end

describe("just beyond a limit #cpu", function()
  local function histogram_of(rows, columns)
    local terms = spread { rows }
    neap.accumulator():add_binned(0, spread({ rows }, "int32"), spread({ rows, columns }, "uint8"), terms, terms)
  end
  local function boost_on(rows, columns, opts) neap.boost.train(spread { rows, columns }, spread { rows }, opts) end

  for text, beyond in pairs {
    ["a tensor has at most 2^52 elements"] = function() spread { 2 ^ 52 + 1 } end,
    ["more than the 134217728 items"] = function() spread({ 2 ^ 27 + 1 }):totable() end,
    ["257 is outside 1..256"] = function() neap.set_threads(257) end,
    ["'stride' must be in 1..1048576"] = function()
      neap.nn.max_pool2d(spread { 1, 1, 1, 1 }, 1, { stride = 2 ^ 20 + 1 })
    end,
    ["65537 classes are outside 1..65536"] = function()
      neap.accumulator { gradient_shape = { 65537 }, hessian_shape = { 65537 } }
    end,
    ["from 2 to 65536, got 65537"] = function() boost_on(1, 1, { objective = "multiclass", classes = 65537 }) end,
    ["{2147483648, 1}, which is more than 2147483647 rows"] = function() boost_on(2 ^ 31, 1) end,
    ["{1, 16777217}, which is more than 2147483647 rows or 16777216 columns"] = function() boost_on(1, 2 ^ 24 + 1) end,
    ["2147483648 rows of 1 columns are more than"] = function() histogram_of(2 ^ 31, 1) end,
    ["1 rows of 16777217 columns are more than"] = function() histogram_of(1, 2 ^ 24 + 1) end,
    ["1048577 bytes, but the limit is 1048576"] = function() neap.io.decode_npy "\147NUMPY\2\0\1\0\16\0" end,
    ["100000001 bytes, but the format allows"] = function() neap.io.decode "\1\225\245\5\0\0\0\0{}" end,
  } do
    it("a call says: " .. text, function() H.raises(beyond, text) end)
  end
end)

describe("nested tables #cpu", function()
  local function nested(depth, leaf)
    local value = leaf or neap.ones { 1 }
    for _ = 1, depth do
      value = { a = value }
    end
    return value
  end

  local function cyclic()
    local ring = { t = neap.ones { 1 } }
    ring.a, ring.b = ring, { ring }
    return ring
  end

  local function holding(fields)
    local module = neap.nn.Module()
    module.field = fields
    return module
  end

  local function scalar() return neap.ones {} end

  for name, walk in pairs {
    grad = function(tables) neap.grad(tables, scalar) end,
    SGD = neap.optim.SGD,
    clip_grad_norm = function(tables) neap.optim.clip_grad_norm(tables, 1) end,
    ["freeze's arguments"] = function(tables) neap.freeze(scalar, tables) end,
    ["freeze's results"] = function(tables)
      neap.freeze(function() return tables end)
    end,
    encode_checkpoint = neap.io.encode_checkpoint,
    decode_checkpoint = function(tables) neap.io.decode_checkpoint(neap.io.encode_checkpoint(nested(64)), tables) end,
    broadcast = function(tables) require("neap.dist").broadcast(tables) end,
    all_reduce = function(tables) require("neap.dist").all_reduce(tables) end,
  } do
    it("go 64 deep in " .. name, function()
      walk(nested(64))
      for _, tables in ipairs { nested(65), nested(1e5), cyclic() } do
        H.raises(function() walk(tables) end, name:match "[%w_]+" .. ": ", "nested more than 64 deep")
      end
    end)
  end

  it("go 1,000 deep in a module, and may lead back to their owner", function()
    assert.truthy(holding(nested(999)):parameters()["field" .. (".a"):rep(999)])
    assert.same({ "field.t" }, { (next(holding(cyclic()):parameters())) })
    for _, depth in ipairs { 1000, 1e5 } do
      local module = holding(nested(depth))
      for _, walk in ipairs { module.parameters, module.state, module.eval, tostring } do
        H.raises(function() walk(module) end, "Module: 'field' is nested more than 1000 deep")
      end
    end
  end)

  it("may be of any depth in what a scope or a compiled function returns", function()
    for _, call in ipairs { neap.scope, function(fn) return neap.compile(fn)() end } do
      local deep, ring = call(function() return nested(1e5, neap.ones { 1 } * 2), cyclic() end)
      for _ = 1, 1e5 do
        deep = deep.a
      end
      assert.same({ 2, 1 }, { deep[1], ring.t[1] })
    end
  end)

  it("are refused where only a few levels make sense", function()
    local ring, x = {}, neap.ones { 2 }
    ring[1] = ring
    local plan = neap.freeze(scalar, { { 1 } })
    for text, walk in pairs {
      ["tensor: tables are nested deeper than the 8 dimensions"] = neap.tensor,
      ["index_select: tables are nested deeper than the 8"] = function() x:index_select(1, ring) end,
      ["plan: argument 1.1.1 is fixed as 1"] = plan,
      ["stack: "] = neap.stack,
      ["plot: "] = neap.plot,
      ["Sequential: "] = neap.nn.Sequential,
      ["encode: "] = function() neap.io.encode { a = ring } end,
    } do
      H.raises(function() walk(ring) end, text)
    end
  end)
end)

describe("a stack of 256 KB #cpu #unsanitized", function()
  local function run(code) return { H.shell("ulimit -s 256 && " .. H.command(code)) } end

  it("is enough to differentiate 100,000 ops twice, and to compile, freeze and free them", function()
    local code = [[
      local x, steps = neap.ones({}, { dtype = "float64" }), 50000
      local function power()
        local y = x
        for _ = 1, steps do y = (y * x):abs() end
        return y
      end
      local function slope() return (neap.grad(x, power)) end
      local plan = neap.freeze(slope)
      print(("%d %d %d"):format(neap.grad(x, slope):item(), neap.compile(slope)():item(), plan():item()))
      plan:free()
      print((pcall(neap.grad, x, function() error(power()) end)))]]
    assert.same({ "2500050000 50001 50001\nfalse\n", 0 }, run(code))
  end)

  it("is enough to reach each limit of nesting", function()
    local code = [[
      local x, list = neap.ones {}, neap.list { dtype = "list" }
      local function in_grad() return neap.grad(x, in_grad) end
      local function in_scope() return neap.scope(in_scope) end
      local function in_compile() return neap.compile(in_compile)() end
      local function in_json() neap.io.decode_json(("["):rep(1e5)) end
      local function in_list()
        while true do list = neap.list_decode(neap.list({ dtype = "list" }):push(list):encode()) end
      end
      for _, descend in ipairs { in_grad, in_scope, in_compile, in_json, in_list } do
        local _, message = pcall(descend)
        assert(message:find "nested" or message:find "stack overflow", message)
      end]]
    assert.same({ "", 0 }, run(code))
  end)
end)
