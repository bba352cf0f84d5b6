local H = require "spec.support.helpers"
local neap = require "neap"

local function in_any_layout(t)
  local by_columns = t:transpose(1, -1):contiguous():transpose(1, -1)
  return H.pick { t, t:cast "int32", by_columns }
end

local function random_sparse(dtype, count, rows)
  local shape, entries = { rows }, {}
  for d = 2, math.random(4) do
    shape[d] = math.random(4)
  end
  local used = H.each({ math.random(rows) }, function() return math.random(rows) end)
  for i = 1, count do
    entries[i] = { H.pick(used) }
    for d = 2, #shape do
      entries[i][d] = math.random(shape[d])
    end
  end
  if math.random(2) == 1 then table.sort(entries, function(a, b) return a[1] < b[1] end) end
  return entries, in_any_layout(H.tensor(entries, "int64"):reshape { count, #shape }), H.random({ count }, dtype), shape
end

local function fill_model(entries, values, shape, default)
  local by_row, out = {}, { indices = {}, values = {}, empty = {}, map = {} }
  for i, entry in ipairs(entries) do
    by_row[entry[1]] = by_row[entry[1]] or {}
    table.insert(by_row[entry[1]], i)
  end
  for row = 1, shape[1] do
    out.empty[row] = by_row[row] and 0 or 1
    for _, i in ipairs(by_row[row] or { 0 }) do
      for d = 1, #shape do
        table.insert(out.indices, entries[i] and entries[i][d] or d == 1 and row or 1)
      end
      table.insert(out.values, values[i] or default)
      if i > 0 then out.map[i] = #out.values end
    end
  end
  return out
end

local function split_model(map, grad)
  local gathered, named, rest = {}, {}, 0
  for i, position in ipairs(map) do
    gathered[i], named[position] = grad[position], true
  end
  for position, value in ipairs(grad) do
    rest = rest + (named[position] and 0 or value)
  end
  return gathered, rest
end

describe("a sparse op", function()
  local threads = neap.threads()
  after_each(function() neap.set_threads(threads) end)

  it("fills empty rows and splits their gradient as a model does #threads", function()
    H.seed(36)
    for trial = 1, 160 do
      neap.set_threads(H.pick { 1, 2, 5 })
      local large = trial % 20 == 0
      local count = large and math.random(70000, 140000) or H.pick { 0, 1, 7, 8, 9, math.random(1200) }
      local rows = large and H.pick { 5, 30000, 90000 } or H.pick { 1, 3, 50, 2000 }
      local entries, indices, values, shape = random_sparse(H.pick(H.DTYPES), count, rows)
      local expected, context = fill_model(entries, H.values(values), shape, 1), "trial " .. trial
      local default = H.pick { 1, neap.ones({}, { dtype = values:dtype() }) }
      local filled_indices, filled, empty, map = neap.sparse_fill_empty_rows(indices, values, shape, default)
      assert.same({ #expected.values, #shape }, filled_indices:shape())
      assert.same({ values:dtype(), "bool", "int64" }, { filled:dtype(), empty:dtype(), map:dtype() })
      H.close(expected.indices, filled_indices, 0, context)
      H.close(expected.values, filled, 0, context)
      H.close(expected.empty, empty, 0, context)
      H.close(expected.map, map, 0, context)

      local grad = H.random({ #filled }, H.pick { "float32", "float64", "int64" })
      local gathered, rest = split_model(expected.map, H.values(grad))
      local d_values, d_default = neap.sparse_fill_empty_rows_grad(in_any_layout(map), grad)
      H.close(gathered, d_values, 0, context)
      H.close({ rest }, d_default, grad:dtype() == "float64" and 1e-10 or nil, context)
    end
  end)

  it("makes a dense tensor, and sums segments, as a model does", function()
    H.seed(37)
    for trial = 1, 100 do
      neap.set_threads(H.pick { 1, 3 })
      local dtype = H.pick { "int16", "int32", "int64", "bfloat16", "float32", "float64" }
      local entries, indices, values, shape = random_sparse(dtype, math.random(0, 300), math.random(20))
      local sums = {}
      for i, value in ipairs(H.values(values)) do
        local key = table.concat(entries[i], " ")
        sums[key] = (sums[key] or 0) + value
      end
      local tolerance = dtype == "float32" and 2e-5 or nil
      local expected = H.each(shape, function(p) return sums[table.concat(p, " ")] or 0 end)
      H.close(expected, neap.sparse_to_dense(indices, values, shape), tolerance, "trial " .. trial)

      local width = H.pick { 1, 3, 8, 19, 200 }
      local rows = H.random({ #entries, width }, dtype)
      expected = H.each({ shape[1] * width }, function() return 0 end)
      for i, value in ipairs(H.values(rows)) do
        local place = (entries[math.ceil(i / width)][1] - 1) * width + (i - 1) % width + 1
        expected[place] = expected[place] + value
      end
      H.close(expected, neap.segment_sum(rows, indices:select(2, 1), shape[1]), tolerance, "trial " .. trial)
    end
  end)

  it("gives the same bits on any number of threads #threads", function()
    H.seed(38)
    local grad, rows = neap.randn { 400000 }, neap.randn { 20000, 24 }
    local rising, ids = neap.rand({ 400000 }):lt(0.5):nonzero():flatten(), neap.randint(1, 7, { 20000 })
    local function results(count)
      neap.set_threads(count)
      local _, ordered = neap.sparse_fill_empty_rows_grad(rising, grad)
      local _, shuffled = neap.sparse_fill_empty_rows_grad(rising:flip(1), grad)
      return { ordered:item(), shuffled:item(), rows:segment_sum(ids, 7):totable() }
    end
    assert.same(results(1), results(8))
  end)

  it("sees disorder and empty rows across the shares of threads #threads #cpu", function()
    local n = 2 ^ 20
    neap.set_threads(2)
    local rows = neap.range(1, n, 1, { dtype = "int64" }):roll(n / 2, 1)
    for _ = 1, 6 do
      local _, values, empty = neap.sparse_fill_empty_rows(rows:unsqueeze(2), rows, { n }, 0)
      assert.is_false(empty:any())
      assert.is_true(neap.equal(neap.range(1, n), values))
    end
  end)

  it("keeps the order within rows when a few of them have most entries #threads", function()
    H.seed(36)
    for _, rows in ipairs { 2, 70001 } do
      local count = 150000
      local chosen = ((neap.rand { count } ^ 30) * rows):cast "int64" + 1
      local indices = neap.stack({ chosen, chosen * 0 + 2, neap.randint(1, 3, { count }) }, 2)
      local values = neap.range(1, count, 1, { dtype = "int32" })
      local shuffled = { neap.sparse_fill_empty_rows(indices, values, { rows, 2, 3 }, 0) }
      local _, order = chosen:sort()
      local sorted = { neap.sparse_fill_empty_rows(indices:index_select(1, order), order, { rows, 2, 3 }, 0) }
      shuffled[4] = shuffled[4]:index_select(1, order)
      for i = 1, 4 do
        assert.is_true(neap.equal(sorted[i], shuffled[i]))
      end
    end
  end)

  it("sums what a map leaves out, beside huge, infinite and repeated elements", function()
    local grad = neap.tensor { 1e30, 0.25, math.huge, 0 / 0, 0.5 }
    for _, map in ipairs { { 1, 3, 4 }, { 4, 3, 3, 1 }, { 1, 3, 3, 4 } } do
      assert.equal(0.75, select(2, neap.sparse_fill_empty_rows_grad(map, grad)):item())
    end
  end)

  it("takes tables, an empty one too, and a vector for the shape", function()
    local indices, values = neap.sparse_fill_empty_rows({}, neap.zeros { 0 }, H.tensor({ 2, 9 }, "int32"), 7)
    assert.same({ { { 1, 1 }, { 2, 1 } }, { 7, 7 } }, { indices:totable(), values:totable() })
    assert.same({ { 0, 0 } }, neap.sparse_to_dense({}, neap.zeros { 0 }, { 1, 2 }):totable())
  end)

  it("checks every length and coordinate", function()
    local values = neap.ones { 2 }
    for _, op in ipairs { "sparse_fill_empty_rows", "sparse_to_dense" } do
      local function refuses(indices, shape, ...)
        local default = op == "sparse_fill_empty_rows" and 0 or nil
        H.raises(function() neap[op](indices, values, shape, default) end, op .. ": ", ...)
      end
      refuses({ { 1, 1 }, { 2, 7 } }, { 2, 2 }, "entry 2 has the index 7 in dimension 2", "1..2")
      refuses({ { 0, 1 }, { 2, 1 } }, { 2, 2 }, "entry 1 has the index 0 in dimension 1", "start at 1")
      refuses({ { 1, 1 }, { -2 ^ 63, 1 } }, { 2, 2 }, "entry 2")
      refuses({ { 1, 1 }, { 1, 1 } }, { 0, 2 }, "outside 1..0")
      refuses({ { 1, 1 } }, { 2, 2 }, "'values' has shape {2}", "needs {1}")
      refuses({ { 1 }, { 2 } }, { 2, 2 }, "'indices' has shape {2, 1}", "{n, 2}")
      refuses({ { 1, 1 }, { 1, 1 } }, { 2, -1 }, "negative size")
      refuses({ { 1 }, { 1 } }, {}, "must have 1 to 8")
      refuses({ { 1 }, { 1 } }, { 2 ^ 60 }, "too large")
    end
    H.raises(function() neap.sparse_fill_empty_rows({}, neap.ones { 0 }, { 2, 0 }, 0) end, "no place for a default")
    local bytes = neap.ones({ 1 }, { dtype = "uint8" })
    H.raises(function() neap.sparse_fill_empty_rows({ { 1 } }, bytes, { 2 }, -1) end, "uint8 cannot hold -1")
    H.raises(function() neap.sparse_fill_empty_rows({ { 1 } }, bytes, { 2 }, neap.tensor(1)) end, "uint8 and float32")
    H.raises(function() neap.sparse_fill_empty_rows_grad({ 1, 3 }, values) end, "index 3 at position 2")
    H.raises(function() neap.sparse_fill_empty_rows_grad({ 0 }, values) end, "index 0", "start at 1")
    H.raises(function() neap.ones({ 2, 5 }):segment_sum({ 1, 4 }, 3) end, "segment_sum: index 4 at position 2")
    H.raises(function() values:segment_sum({ 1, 1 }, -1) end, "negative size")
  end)

  it("finds a bad coordinate deep in a large input", function()
    local indices = neap.ones({ 300000, 2 }, { dtype = "int64" })
    indices:set(299990, 2, 3):set(299999, 1, 0)
    H.raises(function() neap.sparse_fill_empty_rows(indices, neap.ones { 300000 }, { 2, 2 }, 0) end, "entry 299990 ")
  end)

  it("raises if the reverse map that the gradient needs was changed", function()
    local values = neap.ones { 2 }
    H.raises(function()
      neap.grad(values, function()
        local _, filled, _, map = neap.sparse_fill_empty_rows({ { 1 }, { 3 } }, values, { 3 }, 0)
        map:fill_(1)
        return filled:sum()
      end)
    end, "sparse_fill_empty_rows needs a tensor", "changed in place")
  end)
end)
