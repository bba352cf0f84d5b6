local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

local function file_of(header, elements)
  return string.char(#header % 256, math.floor(#header / 256), 0, 0, 0, 0, 0, 0) .. header .. (elements or "")
end

local function entry(name, dtype, shape, first, last)
  return ('"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s,%s]}'):format(name, dtype, shape, first, last)
end

describe("safetensors", function()
  it("keeps every dtype, shape and layout, in a file and in a string", function()
    H.seed(1)
    local tensors, metadata = {}, { ["größe"] = 'a "b"\n\\ 日本 🙂', empty = "" }
    for _, dtype in ipairs(H.DTYPES) do
      for i, shape in ipairs { {}, { 0, 3 }, H.shape(1, 3000), H.shape(2, 3000), H.shape(3, 3000) } do
        tensors[dtype .. ".é" .. i] = i == 2 and neap.zeros(shape, { dtype = dtype }) or H.random(shape, dtype)
      end
    end
    local path = H.temporary_file("", finally)
    neap.io.save(path, tensors, metadata)
    assert.is_true(H.read_file(path) == neap.io.encode(tensors, metadata))
    for read, source in pairs { [neap.io.load] = path, [neap.io.decode] = H.read_file(path) } do
      local loaded, notes = read(source, { device = H.DEVICE })
      assert.same(metadata, notes)
      for name, t in pairs(tensors) do
        assert.same({ t:dtype(), H.DEVICE }, { loaded[name]:dtype(), loaded[name]:device() })
        H.close(t, loaded[name], 0, name)
        loaded[name] = nil
      end
      assert.is_nil(next(loaded))
    end
  end)

  it("has fixed bytes: wide dtypes first, then by name, aligned, and only a view's own elements", function()
    local tensors = { a = H.tensor({ true }, "bool"), c = H.tensor(258, "int16") }
    tensors.b = neap.range(1, 10000, { dtype = "int16" }):slice(1, 3, 5, 2)
    local header = ('{"__metadata__":{"x":"1","y":"2"},%s,%s,%s}'):format(
      entry("b", "I16", "2", 0, 4),
      entry("c", "I16", "", 4, 6),
      entry("a", "BOOL", "1", 6, 7)
    )
    local expected = file_of(header .. (" "):rep(-#header % 8), "\3\0\5\0\2\1\1")
    assert.equal(expected, neap.io.encode(tensors, { y = "2", x = "1" }))
    assert.equal("cpu", neap.io.decode(expected).b:device())
    assert.same({ {}, {} }, { neap.io.decode(neap.io.encode {}) })
  end)

  it("reads a large tensor in pieces, with no second copy #cpu", function()
    local path, t = H.temporary_file("", finally), neap.range(1, 3000001, { dtype = "int32" })
    neap.io.save(path, { t = t })
    assert.is_true(neap.equal(t, neap.io.decode(H.read_file(path)).t))
    local output, code = H.run(([[
      neap.set_memory_limit(12.1e6)
      local t = neap.io.load(%q).t
      neap.set_memory_limit(nil)
      assert(neap.equal(t, neap.range(1, 3000001, { dtype = "int32" })))]]):format(path))
    assert.equal(0, code, output)
  end)

  it("lets the collector see what it loads #cpu", function()
    local output = H.run [[
      local bytes = neap.io.encode { t = neap.ones { 250000 } }
      for _ = 1, 300 do neap.io.decode(bytes) end
      print(neap.memory().peak)]]
    assert.is_true(tonumber(output) < 150e6, output)
  end)

  it("works inside compile and grad, and is refused inside freeze", function()
    local step = neap.compile(function(x)
      local saved = neap.io.encode { y = (x * 2):transpose(1, 2), x = x:add_(1) }
      local loaded = neap.io.decode(saved, { device = H.DEVICE })
      return loaded.y + loaded.x
    end)
    for _ = 1, 2 do
      assert.same({ { 4, 9 }, { 8, 13 } }, step(neap.tensor { { 1, 2 }, { 3, 4 } }):totable())
    end
    local x = neap.tensor { 3 }
    neap.grad({ x }, function()
      assert.equal(9, neap.io.decode(neap.io.encode { y = x * x }).y:item())
      return x:sum()
    end)
    H.raises(function()
      neap.freeze(function(y) return y, neap.io.encode { y = y } end, x)
    end, "encode: cannot read a value inside freeze")
  end)

  it("accepts what other writers may do", function()
    local header = ' {%s, "__metadata__":null, "b":{"x":1,"data_offsets":[0,1],"shape":[],"dtype":"U8"}}\n'
    local loaded = neap.io.decode(file_of(header:format(entry("a", "I8", "1", 1, 2)), "\7\255"))
    assert.same({ { -1 }, 7 }, { loaded.a:totable(), loaded.b:item() })
  end)

  it("refuses what the format cannot hold", function()
    local t = neap.ones { 1 }
    for text, arguments in pairs {
      ["name must be UTF-8 text, but has the byte 0xE9 after 'caf'"] = { { ["caf\233"] = t } },
      ["byte 0xED"] = { { ["\237\160\128"] = t } },
      ["byte 0xC0"] = { {}, { ["\192\128"] = "" } },
      ["value must be UTF-8"] = { {}, { a = "\255" } },
      ["name must be a string with no zero byte"] = { { ["a\0b"] = t } },
      ["name must be a string with no zero byte, got 1"] = { { t } },
      ["keeps the name '__metadata__'"] = { { __metadata__ = t } },
      ["'a' must be a tensor, got a table"] = { { a = { t } } },
      ["value must be a string with no zero byte, got 3"] = { {}, { epoch = 3 } },
      ["the metadata must be a table"] = { {}, "note" },
      ["such as a module's state()"] = { neap.nn.Linear(1, 1) },
    } do
      H.raises(function() neap.io.encode(unpack(arguments)) end, "encode: ", text)
    end
  end)

  local one = entry("a", "U8", "2", 0, 2)
  for text, content in pairs {
    ["it is empty"] = "",
    ["does not start with a length"] = "abc",
    ["Git LFS pointer"] = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    ["zip archive, as a PyTorch checkpoint"] = "PK\3\4\0\0\8\8\0\0\0\0",
    ["Python pickle"] = "\128\2\138\10l\252\156F\249 j",
    ["use load_npy"] = "\147NUMPY\1\0v\0{",
    ["the format allows 100000000"] = "\255\255\255\255\255\255\255\255{}",
    ["is cut short: it needs 108 bytes, but has 10"] = "\100\0\0\0\0\0\0\0{}",
    ["damaged header: line 1, column 4"] = file_of '{"a"',
    ["not a JSON object"] = file_of " []",
    ["not UTF-8"] = file_of '{"\255":1}',
    ["zero byte"] = file_of '{"a\\u0000":1}',
    ["duplicate"] = file_of("{" .. one .. "," .. one .. "}", "ab"),
    ["metadata 'n' is not a string"] = file_of '{"__metadata__":{"n":1}}',
    ["metadata is not a JSON object"] = file_of '{"__metadata__":[]}',
    ["'a' needs a dtype"] = file_of '{"a":1}',
    ["'b' needs a dtype"] = file_of("{" .. entry("b", "U8", "-1", 0, 0) .. "}"),
    ["'c' needs a dtype"] = file_of("{" .. entry("c", "U8", "1", 0, "1.0") .. "}", "a"),
    ["holds 'a' as F8_E4M3"] = file_of("{" .. entry("a", "F8_E4M3", "1", 0, 1) .. "}", "a"),
    ["9 dimensions"] = file_of("{" .. entry("a", "U8", "1,1,1,1,1,1,1,1,1", 0, 1) .. "}", "a"),
    ["is too large"] = file_of("{" .. entry("a", "U8", "4294967296,4294967296", 0, 0) .. "}"),
    ["needs 8 bytes, but has 2"] = file_of("{" .. entry("a", "F32", "2", 0, 2) .. "}", "ab"),
    ["'b' overlaps"] = file_of("{" .. one .. "," .. entry("b", "U8", "2", 1, 3) .. "}", "abc"),
    ["'b' has a gap"] = file_of("{" .. one .. "," .. entry("b", "U8", "1", 3, 4) .. "}", "abcd"),
    ["is cut short: its tensors take 2 bytes, but 1"] = file_of("{" .. one .. "}", "a"),
    ["is too long"] = file_of("{" .. one .. "}", "abc"),
    ["element 2 of 'a' is 2, but a bool"] = file_of("{" .. entry("a", "BOOL", "2", 0, 2) .. "}", "\1\2"),
  } do
    it("says of a bad file: " .. text, function()
      local path = H.temporary_file(content, finally)
      H.raises(function() neap.io.load(path) end, "load: '" .. path .. "'", text)
      H.raises(function() neap.io.decode(content) end, "decode: the data", text)
    end)
  end

  it("notices a missing file and a folder", function()
    H.raises(function() neap.io.load "spec/none" end, "No such file")
    H.raises(function() neap.io.load "spec" end, "is a directory")
  end)
end)
