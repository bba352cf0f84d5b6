local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

describe("views", function()
  local t
  before_each(function() t = neap.range(1, 12):reshape { 3, 4 } end)

  it("show the elements that they name", function()
    assert.same({ 4, 8, 12 }, t:select(2, -1):totable())
    assert.same({ { 6, 8 }, { 10, 12 } }, t:slice(1, 2):slice(2, 2, -1, 2):totable())
    assert.same({ 2, 6, 10 }, t:transpose(1, 2)[2]:totable())
    assert.same({ 4, 1, 3 }, t:unsqueeze(1):permute({ -1, 1, 2 }):shape())
    assert.same({ 3, 4 }, t:reshape({ 1, 3, 1, -1 }):squeeze():shape())
    assert.same({ { 1, 1 }, { 5, 5 }, { 9, 9 } }, t:slice(2, 1, 1):expand({ -1, 2 }):totable())
  end)

  it("may be empty at either end, but not reach outside", function()
    for _, bounds in ipairs { { 1, 0 }, { 3, 2 }, { 5, 4 } } do
      assert.same({ 3, 0 }, t:slice(2, unpack(bounds)):shape())
    end
    assert.same({ 0 }, neap.zeros({ 0 }):slice(1):shape())
    for _, bounds in ipairs { { 0, 1 }, { 2, 0 }, { 1, 5 }, { 6, 5 }, { -5, 1 }, { 4, 1 }, { 1, 4, 0 } } do
      H.raises(function() t:slice(2, unpack(bounds)) end, "slice: ")
    end
  end)

  it("refuse shapes that do not suit", function()
    H.raises(function() t:reshape { 5, -1 } end, "reshape: shape {3, 4}", "{5, -1}")
    H.raises(function() t:reshape { -1, -1 } end, "reshape: ")
    H.raises(function() t:expand { 3, 5 } end, "expand: shape {3, 4} does not broadcast to {3, 5}")
    H.raises(function() t:permute { 1, 1 } end, "permute: {1, 1}")
    H.raises(function() t:flatten(2, 1) end, "flatten: ")
    H.raises(function() t:transpose(0, 1) end, "transpose: dimension 0", "positions start at 1")
    H.raises(function() t:reshape({ 1, 1, 1, 1, 1, 1, 3, 4 }):unsqueeze(1) end, "at most 8")
  end)

  it("keep the row-major order through any reshape", function()
    H.seed(2)
    for _ = 1, 200 do
      local source, shape = H.random(H.shape(1, 600), "int32"), {}
      local left = source:numel()
      while left > 1 and #shape < 7 do
        local size = math.random(1, 9)
        if left % size == 0 then
          shape[#shape + 1], left = size, left / size
        end
      end
      shape[#shape + 1] = left
      H.close(H.values(source), source:reshape(shape))
    end
  end)

  it("share memory, and reshape copies only where it must", function()
    t:slice(2, 1, 2):reshape({ 3, 2, 1 }):fill_(0)
    t:transpose(1, 2):flatten():fill_(99)
    t:detach()[3] = 7
    assert.same({ { 0, 0, 3, 4 }, { 0, 0, 7, 8 }, { 7, 7, 7, 7 } }, t:totable())
  end)

  it("outlive the tensor that they came from", function()
    local row = t[2]
    t:free()
    assert.same({ 5, 6, 7, 8 }, row:totable())
  end)
end)

describe("writes", function()
  it("give what a separate copy would when source and destination overlap", function()
    for _, n in ipairs { 5, 400 } do
      local square = neap.randn { n, n }
      local expected = square + square:transpose(1, 2)
      assert.is_true(neap.equal(expected, square:add_(square:transpose(1, 2))))
      expected = square - square[1]
      assert.is_true(neap.equal(expected, square:sub_(square[1])))
      local line = neap.range(1, n * n)
      line:slice(1, 2):copy_(line:slice(1, 1, -2))
      assert.is_true(neap.equal(neap.range(1, n * n - 1), line:slice(1, 2)))
      assert.is_true(neap.equal(line * line, line:mul_(line)))
    end
  end)

  it("reach strided destinations of every dtype, and nothing beside them", function()
    H.seed(3)
    for _ = 1, 150 do
      local shape, dtype = H.shape(1, 2000), H.pick(H.DTYPES)
      local source = H.random(shape, dtype)
      shape[#shape + 1] = 2
      local whole = neap.zeros(shape, { dtype = dtype })
      local write = H.pick { neap.copy_, neap.add_ }
      write(whole:select(-1, 1):transpose(1, -1), source:transpose(1, -1))
      H.close(source, whole:select(-1, 1), 0)
      assert.is_false(whole:select(-1, 2):any())
    end
  end)

  it("change nothing when they are refused", function()
    local t, integers = neap.ones { 2, 1 }, neap.ones({ 2 }, { dtype = "int8" })
    H.raises(function() t:expand({ 2, 3 }):fill_(0) end, "fill_: ", "expanded to shape {2, 3}")
    H.raises(function() t[1]:expand({ 3 })[2] = 0 end, "expanded")
    H.raises(function() t:add_(neap.ones { 2, 2 }) end, "add_: shape {2, 2}", "{2, 1}")
    H.raises(function() t[1]:expand({ 3, 1 })[2] = 0 end, "expanded")
    H.raises(function() t:fill_(t) end, "use copy_")
    H.raises(function() integers:div_(2) end, "div_: the result is float32, which cannot be stored in int8")
    H.raises(function() integers:fill_(200) end, "int8 cannot hold 200")
    assert.same({ { { 1 }, { 1 } }, { 1, 1 } }, { t:totable(), integers:totable() })
  end)
end)

describe("rearranging", function()
  it("joins, splits, flips and cuts triangles like a plain model", function()
    H.seed(4)
    for _ = 1, 60 do
      local shape, dtype = H.shape(2, 1500), H.pick(H.DTYPES)
      local a, b, dim, k = H.random(shape, dtype), H.random(shape, dtype), math.random(#shape), math.random(-4, 4)
      local at, rank = H.reader(a), #shape
      local pieces = neap.cat({ a, b }, dim):split(shape[dim], dim)
      H.close(a, pieces[1], 0)
      H.close(b, pieces[2], 0)
      H.close(b, neap.stack({ a, b }, dim):select(dim, 2), 0)
      H.close(H.each(shape, function(p) return at(p, dim, shape[dim] + 1 - p[dim]) end), a:flip { dim }, 0)
      H.close(H.each(shape, function(p) return p[rank] - p[rank - 1] <= k and at(p) or 0 end), a:tril(k), 0)
      H.close(H.each(shape, function(p) return p[rank] - p[rank - 1] >= k and at(p) or 0 end), a:triu(k), 0)
    end
  end)

  it("joins many tensors, and names the one that does not fit", function()
    local rows = H.each({ 500 }, function(p) return neap.full({ 2 }, p[1]) end)
    assert.is_true(neap.equal(neap.range(1, 500), neap.stack(rows):select(2, 2)))
    assert.same({ 2, 3 }, neap.cat({ neap.zeros { 0 }, neap.ones { 2, 3 } }, -1):shape())
    H.raises(function() neap.cat { rows[1], dim = 1 } end, "cat: ", "has the key 'dim'")
    rows[77] = neap.zeros { 2, 2 }
    H.raises(function() neap.cat(rows) end, "cat: tensor 77 has shape {2, 2}")
    H.raises(function() neap.stack(rows) end, "stack: tensor 77 has shape {2, 2}")
    H.raises(function() neap.cat {} end, "cat: needs at least one tensor")
    H.raises(function() rows[1]:split(0) end, "split: 'size'")
  end)
end)
