local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

local function model(t, shifts, dims)
  local shape, at = t:shape(), H.reader(t)
  return H.each(shape, function(position)
    local from = { unpack(position) }
    for i, dim in ipairs(dims) do
      dim = dim < 0 and dim + #shape + 1 or dim
      from[dim] = (from[dim] - 1 - shifts[i] % shape[dim]) % shape[dim] + 1
    end
    return at(from)
  end)
end

-- The same by slices, for tensors too large to check element by element.
local function by_slices(t, shifts)
  for dim, shift in ipairs(shifts) do
    local kept = t:size(dim) - shift % t:size(dim)
    t = neap.cat({ t:slice(dim, kept + 1, t:size(dim)), t:slice(dim, 1, kept) }, dim)
  end
  return t
end

describe("roll", function()
  it("matches a model on random shapes, dtypes, layouts and shifts", function()
    H.seed(31)
    for trial = 1, 400 do
      local shape, shifts, dims = H.shape(1, 3000), {}, {}
      for i = 1, math.random(0, 5) do
        shifts[i] = math.random(-40, 40) * H.pick { 1, 1, 1, 2 ^ 40 + 1 }
        dims[i] = math.random(#shape) - H.pick { 0, #shape + 1 }
      end
      local t = H.random(shape, H.pick(H.DTYPES))
      local rolled = t:roll(shifts, dims)
      assert.same({ t:dtype(), shape }, { rolled:dtype(), rolled:shape() })
      H.close(model(t, shifts, dims), rolled, 0, "trial " .. trial)
    end
  end)

  it("is right for every short line, in tensors that threads share out #threads", function()
    H.seed(32)
    local threads = neap.threads()
    finally(function() neap.set_threads(threads) end)
    for trial = 1, 150 do
      neap.set_threads(H.pick { 1, 3 })
      local shape, shifts, dims = {}, {}, {}
      for d = 2, math.random(2, 5) do
        shape[d] = H.pick { 2, 3, 4, 5, 7 }
      end
      shape[1] = 1
      shape[#shape] = trial <= 140 and trial % 70 + 2 or math.random(100, 600)
      shape[1] = math.ceil(H.pick { 3000, 400000 } / H.numel(shape))
      for d = 1, #shape do
        shifts[d], dims[d] = H.pick { 0, 1, -1, math.random(1000) }, d
      end
      local t = neap.randint(0, 255, shape):cast(H.pick { "uint8", "int16", "float32", "int64" })
      assert.is_true(neap.equal(by_slices(t, shifts), t:roll(shifts, dims)), "trial " .. trial)
    end
  end)

  it("is right for a result that bypasses the cache #cpu", function()
    local t = neap.range(1, 2003 * 3301, 1, { dtype = "int32" }):reshape { 2003, 3301 }
    for _, shifts in ipairs { { 5, 0 }, { -7, 1 }, { 0, 1777 } } do
      assert.is_true(neap.equal(by_slices(t, shifts), t:roll(shifts, { 1, 2 })))
    end
  end)

  it("keeps all 64 bits of a shift, and of a sum of shifts #int64", function()
    local t, highest, lowest = neap.range(1, 5), H.HIGHEST_INT64, H.LOWEST_INT64
    H.close({ 5, 1, 2, 3, 4 }, t:roll(2 ^ 32, 1))
    H.close({ 4, 5, 1, 2, 3 }, t:roll(lowest, 1))
    H.close({ 5, 1, 2, 3, 4 }, t:roll({ highest, highest, highest }, { 1, 1, -1 }))
  end)

  it("takes integer vectors, more shifts than dimensions, and no dimensions", function()
    local t = neap.range(1, 6):reshape { 2, 3 }
    H.close({ 6, 4, 5, 3, 1, 2 }, t:roll(H.tensor({ 1, 0, 1 }, "int8"):slice(1, 1, 3, 2), H.tensor({ 1, 2 }, "int64")))
    local ones = H.each({ 11 }, function() return 1 end)
    H.close({ 4, 5, 6, 1, 2, 3 }, t:roll(ones, ones))
    assert.same({ { 6, 1, 2 }, { 3, 4, 5 } }, t:roll(1):totable())
  end)

  it("refuses what it cannot do", function()
    local t = neap.ones { 2, 3 }
    H.raises(function() t:roll(1, 0) end, "roll: dimension 0", "start at 1")
    H.raises(function() t:roll(1, -3) end, "roll: dimension -3 is outside 1..2")
    H.raises(function() t:roll({ 1, 2 }, 1) end, "'shifts' has 2 and 'dims' has 1")
    H.raises(function() t:roll { 1, 2 } end, "without 'dims' it takes one shift, got 2")
    H.raises(function() t:roll({ 0.5 }, { 1 }) end, "item 1 of 'shifts' must be a whole number")
    H.raises(function() t:roll(neap.ones { 1 }, 1) end, "'shifts' must be an integer vector, got float32")
    H.raises(function() neap.tensor(1):roll(1, 1) end, "a scalar has no dimension")
  end)
end)
