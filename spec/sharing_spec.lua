local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

describe("a name #cpu", function()
  after_each(function() neap.unpublish "x" end)

  it("finds the very tensor, builder or accumulator, and keeps it alive", function()
    for _, make in ipairs { neap.ones, neap.concat_builder, function() return neap.accumulator() end } do
      local object = make { 2 }
      assert.is_nil(neap.lookup "x")
      assert.is_true(rawequal(object, neap.publish("x", object)))
      assert.is_true(object == neap.lookup "x" and object == neap.publish("x", make { 2 }) and object ~= make { 2 })
      object:free()
      assert.is_nil(tostring(assert(neap.lookup "x")):find "freed")
      assert.same({ true, false }, { neap.unpublish "x", neap.unpublish "x" })
    end
  end)

  it("gives a weight that an optimizer steps once, through however many handles", function()
    local w = neap.publish("x", neap.ones { 1 })
    neap.optim.SGD({ w, neap.lookup "x" }, { lr = 0.25 }):step { neap.ones { 1 }, neap.ones { 1 } }
    H.close({ 0.75 }, w)
  end)

  it("does not pile up what is looked up and dropped", function()
    for _, wrap in ipairs { neap.contiguous, neap.list_from_tensor } do
      collectgarbage()
      local before, most = neap.memory().live, 0
      for _ = 1, 300 do
        local batch = neap.ones { 1, 1e6 }
        neap.publish("x", wrap(batch)):free()
        batch:free()
        assert.truthy(neap.lookup "x")
        neap.unpublish "x"
        most = math.max(most, neap.memory().live - before)
      end
      assert.is_true(most < 600e6)
    end
  end)

  it("holds a snapshot of a list", function()
    local list = neap.list():push(neap.ones { 2 })
    neap.publish("x", list):pop()
    list:push(neap.ones { 3 })
    neap.lookup("x"):pop()
    assert.same({ 1, 2, 1 }, { #neap.lookup "x", #list, #neap.publish("x", list) })
  end)

  it("refuses another kind or shape", function()
    local classes = { gradient_shape = { 2 }, hessian_shape = { 2 } }
    for _, pair in ipairs {
      { neap.ones { 2 }, neap.ones { 3 }, "a tensor of float32 {2} on cpu, but this is a tensor of float32 {3}" },
      { neap.ones { 2 }, neap.ones({ 2 }, { dtype = "int8" }), "int8" },
      { neap.ones { 2 }, neap.concat_builder { 2 }, "this is a concat builder" },
      { neap.accumulator(), neap.accumulator(classes), "an accumulator of gradients {2}" },
      { neap.list(), neap.list { element_shape = {} }, "element shape nil" },
    } do
      neap.publish("x", pair[1])
      H.raises(function() neap.publish("x", pair[2]) end, "publish: the name 'x' is taken by", pair[3])
      neap.unpublish "x"
    end
    H.raises(function() neap.publish("x", {}) end, "the object must be a tensor")
    H.raises(function() neap.lookup "x\0y" end, "lookup: the name must be a string with no zero byte")
  end)
end)

describe("a thread of the executable #program #threads #cpu", function()
  local function run(code) return H.run('local thread = require "neap.thread" ' .. code) end

  it("takes and gives plain values, and shares objects by name", function()
    local code = [[
      local t = neap.publish("t", neap.zeros { 2 })
      local worker = thread.start(function(...)
        require("neap").lookup("t"):fill_(7)
        return select("#", ...), ...
      end, "a\0b", nil, true)
      local count, text, nothing, flag = worker:join()
      print(count, #text, nothing, flag, t[2], worker:running())]]
    assert.same({ "3\t3\tnil\ttrue\t7\tfalse\n", 0 }, { run(code) })
  end)

  it("has its starter's paths, and frees what it made when it ends", function()
    local code = [[
      package.path = package.path .. ";mine/?.lua"
      local worker = thread.start(function()
        KEPT = require("neap").ones { 1e6 }
        return package.path:sub(-10)
      end)
      while worker:running() do thread.sleep(0.001) end
      print(neap.memory().cached >= 4e6, worker:join())]]
    assert.same({ "true\tmine/?.lua\n", 0 }, { run(code) })
  end)

  it("raises its error in join, or else fails the program", function()
    assert.matches(
      "^false\t.*boom",
      (run "local t = thread.start(function() error 'boom' end) print(pcall(t.join, t))")
    )
    local output, code = run "thread.start(function() require('neap.thread').sleep(0.01) error 'boom' end)"
    assert.equal(1, code)
    assert.matches("never joined: .*boom", output)
  end)

  it("refuses what cannot cross", function()
    for code, text in pairs {
      ["thread.start(function() return thread end)"] = "uses the outer local 'thread'",
      ["thread.start(print)"] = "must be a Lua function",
      ["thread.start(function() end, 1, neap.ones {})"] = "argument 2 is a tensor",
      ["thread.start(function() return {} end):join()"] = "result 1 is a table",
      ["local t = thread.start(function() end) t:join() t:join()"] = "already been joined",
      ["thread.sleep(-1)"] = "sleep: the seconds must be",
    } do
      assert.matches(text, (run(code)), 1, true)
    end
  end)
end)

describe("an object's call, given any arguments,", function()
  it("returns or raises a string", function()
    H.seed(46)
    local function objects()
      local freed = neap.list()
      freed:free()
      local row, ids = neap.ones { 1, 2 }, neap.zeros({ 1 }, { dtype = "int32" })
      return {
        neap.list():push(row),
        neap.list { dtype = "list", size = 2 },
        neap.concat_builder { 1, 2 },
        neap.accumulator(),
        freed,
        row,
        ids,
        row:cast "int64",
        row[1]:slice(1, 1, 1),
      }
    end
    local junk = { 0, 1, -1, 0.5, 0 / 0, 2 ^ 63, H.int64 "1", "x", "cpu", true, {}, { 1, 2 }, { { 1 } }, io.stdout }
    local calls = { neap.list, neap.list_from_tensor, neap.list_decode, neap.concat_builder, neap.accumulator }
    table.move({ neap.accumulate, neap.make_summary, neap.publish, neap.lookup }, 1, 4, #calls + 1, calls)
    local names = "push pop get set items clone stack add zeros_like detach to encode dtype device element_shape "
      .. "update finish shape flush serialize deserialize stamp num_updates slot_shapes free"
    for _, object in ipairs { unpack(objects(), 2, 4) } do
      for name in names:gmatch "%S+" do
        calls[#calls + 1] = object[name]
      end
    end
    for _, call in ipairs(calls) do
      for _ = 1, 150 do
        local pool = objects()
        local args = H.each(
          { math.random(0, 6) },
          function(p) return H.pick(H.pick { junk, pool, p[1] == 1 and pool or junk }) end
        )
        local ok, result = pcall(call, unpack(args))
        assert.is_true(ok or result:find "^[^:]*:?%d*:? ?[%w_]+: " ~= nil, result)
      end
    end
  end)
end)
