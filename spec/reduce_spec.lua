local H = require "spec.support.helpers"
local neap = require "neap"

local function fold(combine)
  return function(values)
    local result = values[1]
    for i = 2, #values do
      result = combine(result, values[i])
    end
    return result
  end
end

local sum, max = fold(function(a, b) return a + b end), fold(math.max)

local function sum_of(values, change)
  local total = 0
  for _, value in ipairs(values) do
    total = total + change(value)
  end
  return total
end

local function var(values)
  local mean = sum(values) / #values
  return sum_of(values, function(x) return (x - mean) ^ 2 end) / (#values - 1)
end

local function logsumexp(values) return math.log(sum_of(values, math.exp)) end

local REDUCTIONS = {
  sum = sum,
  min = fold(math.min),
  max = max,
  mean = function(values) return sum(values) / #values end,
  prod = fold(function(a, b) return a * b end),
  var = var,
  std = function(values) return math.sqrt(var(values)) end,
  logsumexp = logsumexp,
}

-- The elements that fold into each result, in the results' order.
local function groups_of(t, dims)
  local shape, at, groups, kept = t:shape(), H.reader(t), {}, t:shape()
  for _, dim in ipairs(dims) do
    kept[dim] = 1
  end
  H.each(shape, function(p)
    local group = 0
    for d, size in ipairs(kept) do
      group = group * size + (size == 1 and 0 or p[d] - 1)
    end
    groups[group + 1] = groups[group + 1] or {}
    table.insert(groups[group + 1], at(p))
  end)
  return groups, kept
end

local function some_dims(rank)
  local dims = {}
  for d = 1, rank do
    if math.random(2) == 1 then dims[#dims + 1] = d end
  end
  return #dims > 0 and dims or { rank }
end

describe("reductions", function()
  for name, model in pairs(REDUCTIONS) do
    it(name .. " agrees with plain Lua over any dimensions", function()
      H.seed(#name)
      for _ = 1, 40 do
        local takes_integers = name == "sum" or name == "min" or name == "max"
        local dtype = H.pick { "float32", H.pick(takes_integers and H.DTYPES or H.FLOATS) }
        local t = H.random(H.shape(1, 6000), dtype)
        if name == "prod" then t = t * 0.01 + 1 end
        local dims = some_dims(t:ndim())
        local groups, kept = groups_of(t, dims)
        for i, group in ipairs(groups) do
          groups[i] = model(group)
        end
        local result = neap[name](t, dims, true)
        assert.same(kept, result:shape())
        H.close(groups, result, math.min(100 * (H.TOLERANCE[dtype] or 0), 0.02), dtype)
      end
    end)
  end

  it("take several passes over long dimensions", function()
    local rows, cols = 20011, 37
    local t = neap.range(1, rows * cols, { dtype = "int64" }):reshape { rows, cols }
    H.close(H.each({ cols }, function(p) return rows * p[1] + cols * rows * (rows - 1) / 2 end), t:sum(1))
    H.close(t:sum(1), t:transpose(1, 2):contiguous():sum(2))
    H.close(t[-1], t:cast("float32"):max(1), 0)
    assert.equal(rows * cols * (rows * cols + 1) / 2, t:cast("int32"):sum():item())
  end)

  it("stay accurate over millions of floats, and over halves", function()
    local t = neap.full({ 2e6, 2 }, 0.1)
    H.close({ 2e5, 2e5, 4e5 }, neap.cat { t:sum(1), t:sum():unsqueeze(1) }, 5e-6)
    assert.equal(100, neap.full({ 5000 }, 100, { dtype = "float16" }):mean():item())
    H.close({ 1 }, (neap.tensor { -1, 0, 1 } + 1e6):var())
    H.close({ 1e20 }, neap.tensor({ -1e20, 0, 1e20 }):std())
    assert.equal(0, neap.full({ 1000 }, 1234.567):std():item())
  end)

  it("carry NaN from any place", function()
    for place = 1, 300, 13 do
      local t = neap.randn { 5, 300 }
      t[2][place] = 0 / 0
      assert.same({ false, true, false, false, false }, t:max(2):isnan():totable())
      assert.same({ { place } }, t:min(1):isnan():nonzero():totable())
      assert.same({ place, 2 }, { t:argmax(2)[2], t:argmin(1)[place] })
    end
  end)

  it("have an answer for no elements only where one exists", function()
    local empty = neap.zeros { 0, 2 }
    H.close(
      { 0, 0, 1, 1, 0 / 0, 0 / 0, -1 / 0, -1 / 0 },
      neap.cat { empty:sum(1), empty:prod(1), empty:mean(1), empty:logsumexp(1) }
    )
    H.raises(function() empty:max() end, "max: shape {0, 2} has no elements")
    H.raises(function() empty:argmin(1) end, "argmin: ")
    H.raises(function() empty:sum {} end, "sum: 'dims' is an empty table")
    H.raises(function() empty:sum { 1, -2 } end, "dimension 1 is named twice")
    H.raises(function() empty:cast("int8"):var() end, "var: ", "int8")
  end)
end)

describe("ops along a dimension", function()
  local function each_line(seed, dtypes, check)
    H.seed(seed)
    for _ = 1, 50 do
      local t = H.random(H.shape(1, 4000), H.pick(dtypes))
      local dim = math.random(t:ndim())
      check(t, dim, (groups_of(t, { dim })))
    end
  end

  local function expect_lines(lines, result, dim, model)
    local expected, got = {}, {}
    for i, line in ipairs(groups_of(result, { dim })) do
      local state = {}
      for j, value in ipairs(line) do
        expected[#expected + 1], got[#got + 1] = model(lines[i], j, state), value
      end
    end
    H.close(expected, H.tensor(got, "float64"), math.min(5 * (H.TOLERANCE[result:dtype()] or 0), 0.02))
  end

  it("find the first extreme", function()
    each_line(5, H.DTYPES, function(t, dim, lines)
      for op, extreme in pairs { argmax = max, argmin = REDUCTIONS.min } do
        expect_lines(lines, neap[op](t, dim, true), dim, function(line)
          local best = extreme(line)
          for i, value in ipairs(line) do
            if value == best then return i end
          end
        end)
      end
    end)
    assert.equal(3, neap.tensor({ { 1, 9 }, { 2, 3 } }):transpose(1, 2):argmax():item())
  end)

  it("give running sums", function()
    each_line(6, H.DTYPES, function(t, dim, lines)
      expect_lines(lines, t:cumsum(dim), dim, function(line, i, state)
        state.sum = (state.sum or 0) + line[i]
        return state.sum
      end)
    end)
  end)

  it("give softmaxes", function()
    local function log_softmax(line, i, state)
      state.total = state.total or logsumexp(line)
      return line[i] - state.total
    end
    each_line(7, H.FLOATS, function(t, dim, lines)
      expect_lines(lines, t:log_softmax(dim), dim, log_softmax)
      expect_lines(lines, t:softmax(dim), dim, function(...) return math.exp(log_softmax(...)) end)
    end)
    assert.same({ 0.5, 0, 0.5 }, neap.tensor({ 1e30, -1 / 0, 1e30 }):softmax(1):totable())
    H.close({ 1, 1 }, neap.randn({ 2, 300000 }):softmax(2):sum(2))
    H.close({ 1, 1 }, neap.randn({ 300000, 2 }):softmax(1):sum(1))
  end)

  it("sort stably, either way, and keep the top k", function()
    each_line(8, H.DTYPES, function(t, dim, lines)
      local descending, k = H.pick { true, false }, math.random(math.min(t:size(dim), 40))
      local values, positions = t:sort(dim, descending)
      expect_lines(lines, positions, dim, function(line, i, state)
        if i == 1 then
          state.order = H.each({ #line }, function(p) return p[1] end)
          table.sort(state.order, function(a, b)
            if line[a] == line[b] then return a < b end
            return line[a] > line[b] == descending
          end)
        end
        return state.order[i]
      end)
      H.close(t:gather(dim, positions), values, 0)
      H.close(positions:slice(dim, 1, k), select(2, t:topk(k, dim, descending)))
    end)
    H.close({ -1 / 0, 0, 1 / 0, 0 / 0 }, (neap.tensor({ 0 / 0, 1 / 0, 0, -1 / 0 }):sort()))
    H.raises(function() neap.ones({ 3 }):topk(4) end, "topk: k is 4", "{3}")
  end)
end)
