local H = require "spec.support.helpers"
local neap = require "neap"

local function file_of(descr, order, shape, elements, version)
  local header = ("{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n"):format(descr, order, shape)
  return "\147NUMPY" .. string.char(version or 1, 0, #header, 0) .. (version and "\0\0" or "") .. header .. elements
end

describe("npy", function()
  it("keeps every dtype that NumPy has, in any shape and layout", function()
    H.seed(2)
    local path = H.temporary_file("", finally)
    for _, dtype in ipairs(H.DTYPES) do
      for i, shape in ipairs(dtype == "bfloat16" and {} or { {}, { 2, 0 }, { 5 }, H.shape(2, 3000) }) do
        local t = i == 2 and neap.zeros(shape, { dtype = dtype }) or H.random(shape, dtype)
        neap.io.save_npy(path, t)
        assert.is_true(H.read_file(path) == neap.io.encode_npy(t))
        local loaded = neap.io.load_npy(path, { device = H.DEVICE })
        assert.same({ dtype, H.DEVICE }, { loaded:dtype(), loaded:device() })
        H.close(t, loaded, 0, dtype)
      end
    end
    H.raises(function() neap.io.save_npy(path, H.tensor(1, "bfloat16")) end, "save_npy: NumPy has no bfloat16")
  end)

  it("writes NumPy's bytes", function()
    local dict = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }"
    local expected = "\147NUMPY\1\0\118\0" .. dict .. (" "):rep(117 - #dict) .. "\n\1\0\2\1"
    assert.equal(expected, neap.io.encode_npy(H.tensor({ 1, 258 }, "int16")))
  end)

  it("reads each version, order and byte order", function()
    local function values(...) return neap.io.decode_npy(file_of(...)):totable() end
    assert.same({ 258, -2 }, values("'>i2'", "False", "(2,)", "\1\2\255\254", 2))
    assert.same(1.5, values('">f8"', "True", "()", "\63\248\0\0\0\0\0\0", 3))
    assert.same(
      { { { 1, 7 }, { 3, 9 }, { 5, 11 } }, { { 2, 8 }, { 4, 10 }, { 6, 12 } } },
      values("'|u1'", "True", "(2L, 3L, 2L)", "\1\2\3\4\5\6\7\8\9\10\11\12")
    )
  end)

  for text, content in pairs {
    ["pickled Python objects of dtype '|O'"] = file_of("'|O'", "False", "(1,)", "\128\4"),
    ["unsigned integers of dtype '<u2'"] = file_of("'<u2'", "False", "()", "ab"),
    ["complex numbers"] = file_of("'<c8'", "False", "(0,)", ""),
    ["structured array"] = file_of("[('x', '<f4')]", "False", "(0,)", ""),
    ["expected True or False"] = file_of("'|u1'", "0", "()", "a"),
    ["expected a size"] = file_of("'|u1'", "False", "(-1,)", "a"),
    ["once each"] = file_of("'|u1'", "False, 'descr': '|u1'", "()", "a"),
    ["more dimensions"] = file_of("'|u1'", "False", "(1,1,1,1,1,1,1,1,1)", "a"),
    ["is too large"] = file_of("'|u1'", "False", "(99999999999999999999,)", "a"),
    ["is cut short: shape {3} takes 3 bytes, but 2"] = file_of("'|u1'", "False", "(3,)", "ab"),
    ["is too long"] = file_of("'|u1'", "False", "(1,)", "ab"),
    ["a bool is 0 or 1"] = file_of("'|b1'", "False", "(1,)", "a"),
    ["version 4.0"] = file_of("'|u1'", "False", "(1,)", "a", 4),
    ["an .npz"] = "PK\3\4",
    ["use load"] = '\8\0\0\0\0\0\0\0{"',
  } do
    it("says of a bad file: " .. text, function()
      H.raises(function() neap.io.decode_npy(content) end, "decode_npy: the data", text)
    end)
  end
end)
