local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

describe("indexing", function()
  it("selects, gathers and scatters like a plain model", function()
    H.seed(12)
    for _ = 1, 80 do
      local shape = H.shape(1, 1500)
      local t, dim = H.random(shape, H.pick(H.DTYPES)), math.random(#shape)
      local at, listed = H.reader(t), t:shape()
      listed[dim] = math.random(5)
      local index = H.random(listed, H.pick(H.INTEGERS)):abs() % math.min(shape[dim], 9) + 1
      local index_at, line = H.reader(index), H.values(neap.randint(1, shape[dim], { listed[dim] }))
      H.close(H.each(listed, function(p) return at(p, dim, line[p[dim]]) end), t:index_select(dim, line), 0)
      H.close(H.each(listed, function(p) return at(p, dim, index_at(p)) end), t:gather(dim, index), 0)

      local source = H.random(listed, t:dtype())
      local source_at = H.reader(source)
      local sums = H.each(shape, function(p)
        local sum = at(p)
        for i = 1, listed[dim] do
          sum = sum + (index_at(p, dim, i) == p[dim] and source_at(p, dim, i) or 0)
        end
        return t:dtype() == "bool" and math.min(sum, 1) or sum
      end)
      H.close(sums, t:scatter_add(dim, index, source))
    end
  end)

  it("finds what a mask marks", function()
    H.seed(13)
    for _ = 1, 40 do
      local shape = H.shape(0, 1500)
      local t, mask = H.random(shape, H.pick(H.DTYPES)), H.random(shape, "bool")
      local at, marked, positions = H.reader(t), H.reader(mask), {}
      local values = H.each(shape, function(p)
        if marked(p) == 0 then return nil end
        positions[#positions + 1] = { unpack(p) }
        return at(p)
      end)
      H.close(values, t:masked_select(mask), 0)
      assert.same(positions, mask:nonzero():totable())
    end
  end)

  it("makes one-hot rows", function()
    assert.same({ { 0, 0, 1 }, { 1, 0, 0 } }, neap.one_hot({ 3, 1 }, 3):totable())
    H.raises(function() neap.one_hot({ 1, 4 }, 3) end, "one_hot: index 4 at position 2 is outside 1..3")
  end)

  it("names a bad index and its place", function()
    local t, many = neap.ones { 3 }, neap.ones({ 200000 }, { dtype = "int32" })
    many[199999] = -1
    H.raises(function() t:index_select(1, many) end, "index_select: index -1 at position 199999 is outside 1..3")
    H.raises(function() t:gather(1, { 1, 0 }) end, "gather: index 0 at position 2", "positions start at 1")
    H.raises(function() t:scatter_add(1, { -2 ^ 63 }, t) end, "scatter_add: index -9223372036854775808")
    H.raises(function() t:index_select(1, { 1.5 }) end, "index_select: ", "1.5")
    H.raises(function() t:index_select(1, t) end, "integer dtype, got float32")
    H.raises(function() t:gather(1, { { 1 } }) end, "{1, 1}", "{3}")
    H.raises(function() neap.ones({ 0 }):scatter_add(1, { 1 }, t) end, "index 1 at position 1 is outside 1..0")
    H.raises(function() neap.ones({ 3, 0 }):index_select(1, { 4 }) end, "index 4")
    H.raises(function() t:index_select(1, { true }) end, "whole number, got true")
  end)
end)
