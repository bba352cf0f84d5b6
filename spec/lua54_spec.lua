-- What only Lua 5.4 has: integers, an operator more, and a second collector.
local H = require "spec.support.helpers"
local neap = require "neap"

if H.IS_LUAJIT then return end

local math_type = rawget(math, "type")

-- Looks inside tables.
local function all_are(wanted, values)
  assert.truthy(next(values))
  for key, value in pairs(values) do
    if type(value) == "table" then
      all_are(wanted, value)
    else
      assert.equal(wanted, math_type(value), key)
    end
  end
end

describe("on Lua 5.4", function()
  it("sizes, positions and counts are integers, though they were given as floats", function()
    local t = neap.ones { 2.0, 3.0 }
    local acc = neap.accumulator { stamp = 4.0, gradient_shape = { 2.0 }, hessian_shape = { 2 } }
    local list, compiled = neap.list_from_tensor(t), neap.compile(neap.exp)
    local next_item, _, start = list:items()
    all_are("integer", {
      tensor = { t:shape(), t:size(1.0), t:ndim(), t:numel(), #t, t:argmax():item() },
      list = { #list, list:element_shape(), (next_item(list, start)) },
      accumulator = { #acc, acc:stamp(), acc:num_updates(), (acc:slot_shapes()), acc:serialize().stamp },
      system = { neap.memory(), neap.threads(), neap.cuda.stats(), compiled:stats() },
      builder = neap.concat_builder({ 2.0 }):shape(),
    })
  end)

  it("an element is an integer or a float as its dtype is", function()
    for wanted, dtypes in pairs { integer = H.INTEGERS, float = H.FLOATS } do
      for _, dtype in ipairs(dtypes) do
        local t = H.tensor({ 1, 2.0 }, dtype)
        all_are(wanted, { t[1], t:get(2), t:max():item(), t:totable() })
      end
    end
    assert.same({ "integer", "float" }, { math_type(neap.io.decode_json "2"), math_type(neap.io.decode_json "2.0") })
  end)

  it("an integer and a whole float are the same weak number", function()
    for _, two in ipairs { 2, 2.0 } do
      local made_from = { neap.tensor { two }, neap.full({ 1 }, two), neap.range(two, two), neap.ones { 1 } * two }
      for _, made in ipairs(made_from) do
        assert.same({ "float32", 2 }, { made:dtype(), made[1] })
      end
      assert.equal("int8", (two * H.tensor({ 1 }, "int8")):dtype())
      H.raises(function() return H.tensor({ 1 }, "int8") + 100 * two end, "int8 cannot hold 200")
    end
  end)

  it("an integer that a float would round is an int64, wherever it goes", function()
    for _, large in ipairs { H.int64 "9007199254740993", H.HIGHEST_INT64, H.LOWEST_INT64 + 1 } do
      local t = neap.zeros({ 2 }, { dtype = "int64" })
      t[1] = large
      assert.same({ large, large, large }, { t[1], (t + large)[2], neap.full({}, large):item() })
      assert.equal("float32", (neap.ones { 1 } * large):dtype())
      H.raises(function() t:get(large) end, tostring(large))
      H.raises(function() neap.scope(large) end, "got " .. large)
    end
  end)

  it("// is floor_div", function()
    local floor_divide = load "local a, b = ... return a // b"
    assert.same({ 3, -4 }, floor_divide(H.tensor({ 7, -7 }, "int32"), 2):totable())
    assert.same({ 3 }, floor_divide(7, neap.tensor { 2 }):totable())
  end)

  it("modules name their sizes without a fraction", function()
    local nn = neap.nn
    local model = nn.Sequential { nn.Linear(2.0, 4.0), nn.LayerNorm(4.0), nn.Conv2d(1.0, 2.0, 3.0), nn.MaxPool2d(2.0) }
    assert.is_nil(tostring(model):find "%d%.0")
    H.raises(function() nn.LSTM(2.0, 4.0)(neap.ones { 1, 1, 3 }) end, ", 2}")
  end)

  it("a checkpoint gives an integer back for an integer, and never rounds one", function()
    local bytes = neap.io.encode_checkpoint { epoch = 3, best = 2.0, rate = 0.5 }
    local parts = neap.io.decode_checkpoint(bytes, { epoch = 0, best = math.huge, rate = 0 })
    assert.same({ "3", "2.0", "0.5" }, { tostring(parts.epoch), tostring(parts.best), tostring(parts.rate) })
    H.raises(function() neap.io.encode_checkpoint { seed = H.HIGHEST_INT64 } end, "'seed'", "int64 tensor")
  end)

  it("the collector stays in the mode that the host chose", function()
    local first = collectgarbage "incremental"
    finally(function() collectgarbage(first) end)
    for _, mode in ipairs { "generational", "incremental" } do
      collectgarbage(mode)
      local kept = {}
      while #kept * 2 ^ 22 < 40 * 1024 * collectgarbage "count" and #kept < 150 do
        kept[#kept + 1] = neap.zeros { 2 ^ 20 }
      end
      assert.equal(mode, collectgarbage(mode))
    end
  end)

  it("the heap stays flat through frames that each have a scope", function()
    local frames = [[
      collectgarbage "incremental"
      local x, highest = neap.ones { 4 }, 0
      for _ = 1, 500 do
        neap.scope(function() for _ = 1, 1000 do local _ = x + x end end)
        highest = math.max(highest, collectgarbage "count")
      end
      print(highest)]]
    local kilobytes = H.run(frames)
    assert.is_true(tonumber(kilobytes) < 3000, kilobytes)
  end)

  it("nested calls of grad end in an error, before or after Lua's own limit", function()
    local x = neap.ones {}
    local function recurse() return (neap.grad(x, recurse)) end
    local message = H.raises(recurse)
    assert.truthy(message:find "nested more than" or message:find "stack overflow", message)
    assert.equal(2, neap.grad(x, function() return x * x end):item())
  end)
end)

describe("two states of Lua 5.4 #cpu", function()
  -- Runs its argument in one state, which has `other(code)` to run code in a second.
  local HOST = [[
    #include <lauxlib.h>
    #include <lualib.h>
    static lua_State *second;
    static int other(lua_State *L) {
        return luaL_dostring(second, lua_tostring(L, 1)) ? luaL_error(L, "%s", lua_tostring(second, -1)) : 0;
    }
    int main(int argc, char **argv) {
        lua_State *L = luaL_newstate();
        luaL_openlibs(L);
        luaL_openlibs(second = luaL_newstate());
        lua_register(L, "other", other);
        if (luaL_dostring(L, argv[argc - 1]))
            return puts(lua_tostring(L, -1));
        lua_close(L);
        lua_close(second);
        return 0;
    }]]

  local function run(code, finally)
    local source = H.temporary_file(HOST, finally)
    local command = "${CC:-cc} -x c %s $(pkg-config --cflags --libs lua5.4) -o %s.bin && %s.bin %s"
    return { H.shell(command:format(source, source, source, H.quote(code))) }
  end

  it("free each other's tensors, through handles that have grown old", function()
    local code = [[
      collectgarbage "generational"
      local neap, ring = require "neap", {}
      other "neap = require 'neap'"
      for i = 1, 1000 do
        other "neap.unpublish 't' neap.publish('t', neap.zeros { 2 ^ 16 }):free()"
        ring[i % 50] = neap.lookup "t"
      end
      other "assert(neap.memory().peak < 40e6, neap.memory().peak)"]]
    assert.same({ "", 0 }, run(code, finally))
  end)

  it("may call neap from finalizers as they close, before and after its own", function()
    local code = [[
      local function use() print((pcall(function() return neap.ones { 100 } + kept end))) end
      last = setmetatable({}, { __gc = use })
      neap = require "neap"
      kept = neap.ones { 100 }
      first = setmetatable({}, { __gc = use })]]
    assert.same({ "true\nfalse\n", 0 }, run(code, finally))
  end)
end)
