local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

local function joined(rows)
  local all = {}
  for _, row in ipairs(rows) do
    for _, value in ipairs(H.values(row)) do
      all[#all + 1] = value
    end
  end
  return all
end

describe("parallel_concat", function()
  it("matches a model on random rows", function()
    H.seed(33)
    for trial = 1, 100 do
      local shape, dtype = { 1, unpack(H.shape(0, 200)) }, H.pick(H.DTYPES)
      local rows = H.each({ math.random(20) }, function() return H.random(shape, dtype) end)
      local result = neap.parallel_concat(rows)
      assert.same({ dtype, { #rows, unpack(shape, 2) } }, { result:dtype(), result:shape() })
      H.close(joined(rows), result, 0, "trial " .. trial)
    end
  end)

  it("puts large, small and strided inputs in place on any threads, as cat and stack do #threads", function()
    H.seed(34)
    local threads = neap.threads()
    finally(function() neap.set_threads(threads) end)
    for _, case in ipairs { { 3000, 67 }, { 40, 9001 }, { 5, 70001 }, { 23, 300007 } } do
      neap.set_threads(H.pick { 2, 5 })
      local rows = H.each({ case[1] }, function() return H.random({ 1, case[2] }, "float32") end)
      local result, stacked = neap.parallel_concat(rows), neap.stack(rows)
      local ragged =
        neap.cat { rows[1]:flatten(), neap.zeros { 0 }, result:flatten():cast "float64", rows[2]:flatten() }
      for i, row in ipairs(rows) do
        assert.is_true(neap.equal(row[1], result[i]) and neap.equal(row, stacked[i]))
      end
      assert.is_true(neap.equal(ragged:slice(1, case[2] + 1, -case[2] - 1):cast "float32", result:flatten()))
      assert.is_true(neap.equal(ragged:slice(1, -case[2], -1):cast "float32", rows[2][1]))
    end
  end)

  it("refuses rows that differ, or are not rows", function()
    local row = neap.ones { 1, 2 }
    H.raises(function() neap.parallel_concat {} end, "parallel_concat: needs at least one")
    H.raises(function() neap.parallel_concat { row[1] } end, "shape {2}", "{1, ...}")
    H.raises(function() neap.parallel_concat { row, neap.ones { 1, 3 } } end, "tensor 2 has shape {1, 3}")
    H.raises(function() neap.parallel_concat { row, row:cast "int8" } end, "float32 and int8")
  end)
end)

describe("a concat builder", function()
  it("matches a model under random updates, and gives each row's last value the gradient", function()
    H.seed(35)
    for trial = 1, 100 do
      local shape, dtype, count = { 1, unpack(H.shape(0, 100)) }, H.pick(H.DTYPES), math.random(9)
      local pool = H.each({ 5 }, function() return H.random(shape, dtype) end)
      local rows = {}
      local function build()
        local builder, missing = neap.concat_builder({ count, unpack(shape, 2) }, { dtype = dtype }), 1
        rows = {}
        while missing <= count do
          H.raises(function() builder:finish() end, ("finish: row %d of"):format(missing))
          local row = math.random(count)
          rows[row] = H.pick(pool)
          builder:update(row - H.pick { 0, count + 1 }, rows[row])
          while rows[missing] do
            missing = missing + 1
          end
        end
        return builder:finish()
      end
      local result = build()
      H.close(joined(rows), result, 0, "trial " .. trial)
      if dtype == "float64" then
        local wrt, weights = { unpack(pool, 1, 3) }, neap.randn(result:shape(), { dtype = dtype })
        local grads = neap.grad(wrt, function() return (build() * weights):sum() end)
        for i, expected in ipairs((neap.grad(wrt, function() return (neap.cat(rows) * weights):sum() end))) do
          H.close(expected, grads[i])
        end
      end
    end
  end)

  it("allocates once, and finishes without a copy", function()
    local row = neap.ones { 1, 100000 }
    collectgarbage()
    local before = neap.memory(H.DEVICE).live
    local builder = neap.concat_builder { 3, 100000 }
    local made = neap.memory(H.DEVICE)
    local result = builder:update(3, row):update(1, row):update(2, row):finish()
    assert.near(1200000, made.live - before, 1000)
    assert.same({ made.allocations, made.live }, { neap.memory(H.DEVICE).allocations, neap.memory(H.DEVICE).live })
    assert.equal(300000, result:sum():item())
  end)

  it("refuses bad updates and stays as it was", function()
    local builder, row = neap.concat_builder { 2, 2 }, neap.tensor { { 1, 2 } }
    builder:update(1, row):update(2, row * 2)
    H.raises(function() builder:update(0, -row) end, "update: row 0", "start at 1")
    H.raises(function() builder:update(3, -row) end, "row 3 is outside 1..2")
    H.raises(function() builder:update(-3, -row) end, "row -3 is outside 1..2")
    H.raises(function() builder:update(1, -row[1]) end, "must have shape {1, 2}, got {2}")
    H.raises(function() builder:update(1, row:cast "int32") end, "is float32, but the tensor is int32")
    H.raises(function() builder:update(1, { { 1, 2 } }) end, "expected a tensor")
    H.raises(function() builder.update(1, row) end, "expected a concat builder, got 1")
    local result = builder:finish()
    H.raises(function() builder:update(1, -row) end, "already been finished")
    H.raises(function() builder:finish() end, "already been finished")
    H.close({ 1, 2, 2, 4 }, result)
  end)

  it("may have no rows, but not no dimensions", function()
    local builder = neap.concat_builder { 0, 3 }
    H.raises(function() builder:update(1, neap.ones { 1, 3 }) end, "outside 1..0")
    assert.same({ 0, 3 }, builder:finish():shape())
    H.raises(function() neap.concat_builder {} end, "concat_builder: the shape {} has no rows")
    H.raises(function() neap.concat_builder { -1 } end, "concat_builder: shape {-1} has a negative size")
  end)

  it("differentiates the value that a row had when it was written, twice", function()
    local x = neap.tensor { { 3 } }
    local function slope()
      return (
        neap.grad(x, function()
          local builder, square = neap.concat_builder { 2, 1 }, x * x
          builder:update(1, square)
          builder:update(2, square:mul_(x))
          return builder:finish():sum()
        end)
      )
    end
    assert.same({ 2 * 3 + 3 * 9, 2 + 6 * 3 }, { slope():item(), neap.grad(x, slope):item() })
  end)
end)
