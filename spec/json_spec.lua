local H = require "spec.support.helpers"
local neap = require "neap"

local decode = neap.io.decode_json

describe("decode_json", function()
  it("gives Lua values", function()
    local text = '\239\187\191 {"a": [1, -2.5e-1, true, false, {}], "\\u0120é": "x\\u0000\\ud83d\\ude42", "": [[]]}'
    assert.same({ a = { 1, -0.25, true, false, {} }, ["Ġé"] = "x\0🙂", [""] = { {} } }, decode(text))
    assert.same({ 3, "s" }, { decode "3", decode '"s"' })
  end)

  it("gives nil for null, or what the caller chooses", function()
    assert.same({ b = { 1, nil, 3 } }, decode '{"a": null, "b": [1, null, 3]}')
    assert.same({ a = false, b = { false } }, decode('{"a": null, "b": [null]}', { null = false }))
  end)

  it("keeps an int64 exact, and takes a larger number as a float #int64", function()
    H.same_int64("9007199254740993", decode "9007199254740993")
    assert.same({ 1e30, 2 }, decode "[1000000000000000019884624838656, 2]")
  end)

  it("limits the depth", function()
    local function nested(depth) return ("["):rep(depth) .. ("]"):rep(depth) end
    assert.is_table(decode(nested(200)))
    for _, depth in ipairs { 201, 100000 } do
      H.raises(function() decode(nested(depth)) end, "decode_json: ", "nested too deep")
    end
  end)

  it("says where the text is wrong", function()
    H.raises(function() decode '{\n"a": 1,\n}' end, "decode_json: line 3, column 1")
    H.raises(function() decode "[1, 2] 3" end, "line 1, column 8: end of file expected")
    H.raises(function() decode '1, "b": 2' end, "line 1, column 2: end of file expected")
    H.raises(function() decode "2024-11" end, "line 1, column 7: end expected near '-11'")
    H.raises(function() decode '{"a": 1' end, "line 1, column 7: '}' expected near end of file")
    H.raises(function() decode '"\233"' end, "not UTF-8")
    H.raises(function() decode "" end, "end of file")
    H.raises(function() decode "1e999" end, "overflow")
    H.raises(function() decode {} end, "must be a string")
  end)
end)
