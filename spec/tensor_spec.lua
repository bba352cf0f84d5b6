local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

describe("making tensors", function()
  it("takes the shape and dtype from the data", function()
    local t = neap.tensor { { 1, 2.5, -3 }, { 4, 5, 6 } }
    assert.same(
      { { 2, 3 }, "float32", H.DEVICE, 2, 6, 2, 3 },
      { t:shape(), t:dtype(), t:device(), t:ndim(), t:numel(), #t, t:size(-1) }
    )
    assert.same({ { 1, 2.5, -3 }, { 4, 5, 6 } }, t:totable())
    assert.equal(7, neap.tensor(7):totable())
    assert.equal("bool", neap.tensor({ true, false }):dtype())
    assert.same({ 1, 2 }, neap.tensor({ true, 2 }):totable())
    assert.same({ 2, 0 }, neap.tensor({ {}, {} }):shape())
  end)

  it("keeps values in every dtype, past the length of a transfer", function()
    local data = H.each({ 700 }, function(at) return at[1] % 2 end)
    for _, dtype in ipairs(H.DTYPES) do
      H.close(data, H.tensor(data, dtype), 0, dtype)
    end
  end)

  it("refuses data that is not a block of numbers", function()
    local loop = {}
    loop[1] = loop
    for text, data in pairs {
      ["has 2 items at first, and later 1"] = { { 1, 2 }, { 3 } },
      ["and later 3"] = { { 1, 2 }, 3 },
      ["got a table (the data is ragged)"] = { 1, { 2 } },
      ["element 2 must be a number or a boolean, got 'x'"] = { 1, "x" },
      ["use stack"] = { neap.ones { 1 } },
      ["has the key 'dtype'"] = { 1, 2, dtype = "int8" },
      ["has the key 0"] = { [0] = 7, 1 },
      ["has the key 'late'"] = { late = 1, unpack(neap.ones({ 40 }):totable()) },
      ["nested deeper"] = loop,
    } do
      H.raises(function() neap.tensor(data) end, "tensor: ", text)
    end
  end)

  it("refuses a number that an integer dtype cannot hold", function()
    for dtype, value in pairs { uint8 = -1, int8 = 128, int16 = 0.5, int32 = 2 ^ 31, int64 = 2 ^ 63 } do
      H.raises(function() H.tensor({ value }, dtype) end, dtype .. " cannot hold")
      H.raises(function() neap.full({ 1 }, value, { dtype = dtype }) end, "full: " .. dtype .. " cannot hold")
    end
  end)

  it("never rounds an int64 #int64", function()
    local big = H.int64 "9007199254740993"
    local t = neap.tensor { 1, big, -big }
    assert.equal("int64", t:dtype())
    assert.equal("1", tostring(t[1]))
    H.same_int64("9007199254740993", t[2])
    H.same_int64("-9007199254740993", t:totable()[3])
    t[1] = big + 2
    H.same_int64("9007199254740996", (t + 1):get(1))
    H.same_int64("9007199254740994", neap.range(big, big + 1)[-1])
    assert.matches("^tensor int64 {} .*9007199254740993$", tostring(neap.tensor(big)))
  end)

  if not H.HAS_INT64 then
    it("raises rather than round an int64, where Lua has no value for it", function()
      local t = H.tensor({ 2 ^ 53 }, "int64")
      assert.equal(2 ^ 53, t[1])
      H.raises(function() return (t + 1)[1] end, "cannot be read without the ffi module")
    end)
  end

  it("refuses a uint64 that int64 cannot hold #ffi", function()
    H.raises(function() neap.tensor { require("ffi").cast("uint64_t", -1) } end, "must be a number")
  end)

  it("makes constants and sequences", function()
    for _, dtype in ipairs(H.DTYPES) do
      H.close({ 1, 0, 0, 1 }, neap.eye(2, { dtype = dtype }))
      assert.equal(70000, neap.ones({ 70000 }, { dtype = dtype }):cast("int64"):sum():item())
      assert.is_false(neap.zeros({ 70000 }, { dtype = dtype }):any())
      assert.equal(dtype, neap.ones_like(neap.zeros({}, { dtype = dtype })):dtype())
    end
    assert.same({ 1, 2, 3 }, neap.range(1, 3):totable())
    assert.same({ 5, 3, 1 }, neap.range(5, 0.5, -2, { dtype = "int8" }):totable())
    assert.same({}, neap.range(2, 1, { dtype = "int32" }):totable())
    assert.equal(50000 * 50001 / 2, neap.range(1, 50000, { dtype = "int64" }):sum():item())
    assert.same({ -1, -0.25, 0.5, 1.25, 2 }, neap.linspace(-1, 2, 5):totable())
    for n = 2, 60 do
      H.close(neap.range(1, n), neap.linspace(1, n, n, { dtype = "int64" }), 0)
    end
    H.raises(function() neap.range(1, 2, 0) end, "range: the step is 0")
    H.raises(function() neap.range(1, 300, { dtype = "uint8" }) end, "uint8 cannot hold 300")
  end)

  it("refuses impossible shapes and unknown options at once", function()
    H.raises(function() neap.zeros { 2 ^ 62 } end, "zeros: ", "too large")
    H.raises(function() neap.zeros { 2 ^ 40, 0, 2 ^ 40 } end, "too large")
    H.raises(function() neap.zeros { 2 ^ 50 } end, "out of memory")
    H.raises(function() neap.zeros(2, 3) end, "zeros: 'shape' must be one table")
    H.raises(function() neap.zeros { 2, -2 } end, "{2, -2}", "negative")
    H.raises(function() neap.zeros { 1, 1, 1, 1, 1, 1, 1, 1, 1 } end, "at most 8")
    H.raises(function() neap.zeros({ 1 }, { dtpye = "int8" }) end, "'dtpye'", "dtype, device")
    H.raises(function() neap.zeros({ 1 }, { dtype = "float33" }) end, "'float33'")
    H.raises(function() neap.zeros({ 2 ^ 40, 0 }):totable() end, "totable: ")
  end)
end)

describe("casts", function()
  it("truncate and saturate from float to integer, with NaN as 0", function()
    for _, source in ipairs { "float32", "float64" } do
      local t = H.tensor({ -1.9, 2.9, 0 / 0, 1e30, -1 / 0 }, source)
      assert.same({ 0, 2, 0, 255, 0 }, t:cast("uint8"):totable())
      assert.same({ -1, 2, 0, 32767, -32768 }, t:cast("int16"):totable())
      assert.same({ -1, 2, 0, 2 ^ 31 - 1, -2 ^ 31 }, t:cast("int32"):totable())
      assert.equal(-1, (t:cast "int64" + H.tensor(-2 ^ 63, "int64"))[4]) -- so it is 2^63 - 1
      assert.same({ true, true, true, true, true }, t:cast("bool"):totable())
    end
  end)

  it("keep small values between every two dtypes, in any layout", function()
    H.seed(1)
    for _, from in ipairs(H.DTYPES) do
      for _, to in ipairs(H.DTYPES) do
        local t = H.random(H.shape(0, 3000), "uint8"):cast(from)
        t = t:transpose(1, -1)
        local expected = H.values(t)
        for i, value in ipairs(expected) do
          expected[i] = to == "bool" and math.min(value, 1) or value
        end
        H.close(expected, t:cast(to), 0, from .. " to " .. to)
      end
    end
  end)

  it("return the tensor itself only when there is nothing to do", function()
    local t = neap.ones { 2, 3 }
    assert.is_true(rawequal(t, t:cast "float32") and rawequal(t, t:to(H.DEVICE)) and rawequal(t, t:contiguous()))
    t:clone():fill_(2)
    t:transpose(1, 2):contiguous():fill_(3)
    assert.equal(6, t:sum():item())
  end)
end)

describe("elements", function()
  it("are read and written in hot loops, in every dtype and through strides", function()
    for _, dtype in ipairs(H.DTYPES) do
      local whole = neap.zeros({ 600 }, { dtype = dtype })
      local t, total = whole:slice(1, 2, -1, 2), 0
      for i = 1, 300 do
        t[i] = i % 2
      end
      for i = 1, 300 do
        total = total + (t[i] == true and 1 or t[i] or 0)
      end
      assert.same({ 150, 150 }, { total, whole:cast("int64"):sum():item() }, dtype)
    end
  end)

  it("are checked in hot loops too", function()
    local t = neap.zeros({ 300 }, { dtype = "uint8" })
    H.raises(function()
      for i = 1, 400 do
        t[i] = 1
      end
    end, "index 301 is outside 1..300")
    H.raises(function()
      for i = 1, 300 do
        t[i] = i
      end
    end, "uint8 cannot hold 256")
    H.raises(function()
      for i = 300, 0, -1 do
        local _ = t[i]
      end
    end, "positions start at 1")
    H.raises(function() return t[1.5] end, "whole number, got 1.5")
    H.raises(function()
      for i = 1, 300 do
        t[i] = t[i]
        if i == 250 then t:free() end
      end
    end, "has been freed")
  end)

  it("come out as numbers even if they are NaNs with a payload", function()
    for _, dtype in ipairs { "float32", "float64" } do
      local t, nans = H.tensor({ 0 / 0 }, dtype):expand({ 300, 9 }):max(2), 0
      for i = 1, 300 do
        nans = nans + (type(t[i]) == "number" and t[i] ~= t[i] and 1 or 0)
      end
      assert.same({ 300, "number" }, { nans, type(t:get(1)) })
    end
  end)

  it(
    "are safe from a finalizer that frees the tensor, where the accessors are interpreted #jit",
    function()
      assert.same({ "", 0 }, {
        H.run [[
      jit.off()
      collectgarbage("setpause", 0)
      for round = 1, 300 do
        local t, bomb = neap.zeros { 100000 }, newproxy(true)
        getmetatable(bomb).__gc = function() t:free() neap.trim_memory() end
        t[1], bomb = round, nil
        local _, message = pcall(function() for i = 1, 100000 do t[i] = t[i] + 1 end end)
        assert(message:find "has been freed", message)
      end
    ]],
      })
    end
  )

  it("are safe from a finalizer that is the first to index the tensor #jit", function()
    local code = [[
      jit.off()
      for delay = 1, 80 do
        local t, left = neap.ones { 3 }, delay
        -- A count hook stands in for a finalizer, which could run between any two of these instructions.
        debug.sethook(function()
          left = left - 1
          if left == 0 then return t[1] end
        end, "", 1)
        local value = t[2]
        debug.sethook()
        assert(value == 1, value)
      end
    ]]
    assert.same({ "", 0 }, { H.run(code) })
  end)

  it("are found by position, from either end", function()
    local t = neap.range(1, 6):reshape { 2, 3 }
    assert.same({ 6, 4, { 4, 5, 6 } }, { t:get(-1, -1), t[2][1], t[-1]:totable() })
    t:set(1, 2, 9):set(2, 2, neap.tensor(8))
    assert.same({ { 1, 9, 3 }, { 4, 8, 6 } }, t:totable())
    H.raises(function() t:get(1) end, "get: shape {2, 3} needs 2 positions, got 1")
    H.raises(function() t:item() end, "item: ", "got 6")
    H.raises(function() t.name = 1 end, "'name'")
  end)
end)

describe("printing", function()
  it("shows the dtype, the shape and aligned values #cpu", function()
    assert.equal(
      "tensor float32 {2, 2}\n   1.0000   2.5000\n  -3.0000      nan",
      tostring(neap.tensor { { 1, 2.5 }, { -3, 0 / 0 } })
    )
    assert.equal("tensor int64 {} 7", tostring(H.tensor(7, "int64")))
    assert.equal(
      "tensor bool {2, 1, 1}\n[1]\n   true\n[2]\n  false",
      tostring(neap.tensor { { { true } }, { { false } } })
    )
    assert.equal("tensor float32 {0, 3}", tostring(neap.zeros { 0, 3 }))
  end)

  it("fills a screen at most", function()
    for _, shape in ipairs { { 1000, 100 }, { 100000 }, { 50, 50, 50 }, { 9, 9, 2, 3 }, { 1, 40, 40 }, { 99, 1, 1 } } do
      for _, t in ipairs { neap.randn(shape), neap.randn(shape) * 1e20, neap.zeros(shape), neap.rand(shape):gt(0.5) } do
        local text, lines = tostring(t), 0
        for line in text:gmatch "[^\n]+" do
          lines = lines + 1
          assert.is_true(#line <= 80, line)
        end
        assert.is_true(lines <= 24, text)
        assert.truthy(
          text:find(t:dtype() .. " {" .. table.concat(shape, ", ") .. "}", 1, true) and text:find("...", 1, true)
        )
      end
    end
  end)
end)
