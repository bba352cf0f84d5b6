local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

describe("batches", function()
  local function collect(options)
    local rows, sizes, seen = neap.range(1, 10), {}, {}
    for x, y in neap.batches({ rows, rows:unsqueeze(2) * 2 }, options) do
      assert.is_true(neap.equal(x * 2, y:squeeze(2)))
      sizes[#sizes + 1], seen[#seen + 1] = #x, x:clone()
      x:fill_(0)
    end
    assert.is_true(rows:all())
    return sizes, neap.cat(seen)
  end

  it("cover each row once, keep tensors in step, and are copies", function()
    neap.seed(1)
    local sizes, seen = collect { size = 4 }
    assert.same({ { 4, 4, 2 }, neap.range(1, 10):totable() }, { sizes, seen:totable() })
    local _, shuffled = collect { size = 4, shuffle = true }
    assert.same({ false, true }, { neap.equal(seen, shuffled), neap.equal(seen, (shuffled:sort())) })
    assert.same({ 4, 4 }, (collect { size = 4, drop_last = true }))
  end)

  it("refuse tensors of different lengths", function()
    H.raises(function() neap.batches { neap.ones { 2 }, neap.ones { 3 } } end, "batches: tensor 2 has 3 rows")
    H.raises(function() neap.batches(neap.ones { 2 }, { size = 0 }) end, "batches: 'size'")
  end)
end)

describe("progress", function()
  it("writes one line to a log", function()
    local output = H.run [[local bar = neap.progress(3, "work") for i = 1, 4 do bar:step("at " .. i) end]]
    assert.matches("^work %[#+%] 3/3 [%d.]+s at 3\n$", output)
    assert.matches("^123%[#+%] 3/3 ", (H.run "for i in neap.progress(3) do io.stderr:write(i) end"))
    output = H.run "local bar = neap.progress(3) for i in bar do io.stderr:write(i) bar:step 'note' end"
    assert.matches("^123%[#+%] 3/3 .* note\n$", output)
  end)
end)

describe("read_idx", function()
  local function header(code, ...)
    local bytes = { 0, 0, code, select("#", ...) }
    for _, size in ipairs { ... } do
      for shift = 24, 0, -8 do
        bytes[#bytes + 1] = math.floor(size / 2 ^ shift) % 256
      end
    end
    return string.char(unpack(bytes))
  end

  for dtype, case in pairs {
    uint8 = { 0x08, "\1\255", { 1, 255 } },
    int8 = { 0x09, "\1\255", { 1, -1 } },
    int16 = { 0x0B, "\1\2\255\254", { 258, -2 } },
    int32 = { 0x0C, "\0\1\0\2\255\255\255\254", { 65538, -2 } },
    float32 = { 0x0D, "\63\192\0\0\192\0\0\0", { 1.5, -2 } },
    float64 = { 0x0E, "\63\248\0\0\0\0\0\0\192\0\0\0\0\0\0\0", { 1.5, -2 } },
  } do
    it("reads " .. dtype .. ", plain and gzipped", function()
      local path = H.temporary_file(header(case[1], 1, 2) .. case[2], finally)
      H.shell("gzip -k " .. path)
      for _, name in ipairs { path, path .. ".gz" } do
        local t = neap.io.read_idx(name)
        assert.same({ dtype, { case[3] } }, { t:dtype(), t:totable() })
      end
    end)
  end

  for text, content in pairs {
    ["shorter than a header"] = "",
    ["is not an IDX file"] = "<html></html>",
    ["ends within its 2 sizes"] = header(8, 1, 1):sub(1, 9),
    ["shape {3} needs 3 bytes, but it has 2"] = header(8, 3) .. "ab",
    ["has more data"] = header(8, 1) .. "ab",
    ["too small to hold"] = header(8, 2 ^ 30, 2 ^ 10),
    ["has 9 dimensions"] = header(8, 1, 1, 1, 1, 1, 1, 1, 1, 1),
  } do
    it("says when a file " .. text, function()
      local path = H.temporary_file(content, finally)
      H.raises(function() neap.io.read_idx(path) end, "read_idx: '" .. path .. "'", text)
    end)
  end

  it("notices a missing file, a folder, and gzip that is cut short or altered", function()
    local path = H.temporary_file(header(8, 1000) .. ("0123456789"):rep(100), finally)
    H.raises(function() neap.io.read_idx(path .. ".none") end, "No such file")
    H.raises(function() neap.io.read_idx "spec" end, "directory")
    local packed = H.shell("gzip -c " .. path)
    for _, damaged in ipairs { packed:sub(1, -13), packed:sub(1, -9) .. "XXXX" .. packed:sub(-4) } do
      local file = assert(io.open(path, "wb"))
      file:write(damaged)
      file:close()
      H.raises(function() neap.io.read_idx(path) end, "cannot be read")
    end
  end)
end)
