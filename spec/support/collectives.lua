-- What each rank of a team of any size must see. dist_spec.lua runs it alone and under mpirun.
local H = require "spec.support.helpers"
local assert = require "luassert"
local dist = require "neap.dist"
local neap = require "neap"

local rank, size = dist.rank(), dist.size()
local total = size * (size + 1) / 2

local function own(shape, dtype) return neap.full(shape, rank, { dtype = dtype }) end

local function all_are(expected, t) assert.is_true(t:eq(expected):all(), tostring(t)) end

local function check_dtypes()
  local sums, copies = {}, {}
  for _, dtype in ipairs(H.DTYPES) do
    sums[dtype] = dtype ~= "bool" and own({ 5 }, dtype) or nil
    copies[dtype] = H.tensor({ rank - size, rank }, "int8"):abs():cast(dtype)
  end
  assert.equal(sums, dist.all_reduce(sums))
  assert.equal(copies, dist.broadcast(copies, size))
  for dtype, t in pairs(copies) do
    H.close({ 0, dtype == "bool" and 1 or size }, t, 0, dtype)
    if sums[dtype] then all_are(total, sums[dtype]) end
  end
  all_are(60000, dist.all_reduce(neap.full({ 3 }, 60000, { dtype = "float16" }), "mean"))
  all_are(1, dist.broadcast(own {}))
  H.close({ total / size }, dist.all_reduce({ { { own { 1 } } }, empty = own { 0, 3 }, none = {} }, "mean")[1][1][1])
end

-- Each rank lays the same values out in its own way.
local function check_layouts(rows, cols)
  local values = neap.range(1, rows * cols):reshape { rows, cols } % 1000
  local wide = neap.zeros { rows, 2 * cols }
  local layouts = { neap.zeros { cols, rows }:transpose(1, 2), wide:slice(2, 2, -1, 2), neap.zeros { rows, cols } }
  for i = 1, #layouts do
    local t = layouts[(i + rank) % #layouts + 1]
    assert.is_true(neap.equal(values * total, dist.all_reduce(t:copy_(values * rank))))
    assert.is_true(neap.equal(values * size, dist.broadcast(t:copy_(values * rank), size)))
  end
  all_are(0, wide:slice(2, 1, -1, 2))
end

local function check_sharing()
  local t, matrix = own { 6 }, own { 4, 2 }
  dist.all_reduce { t, t, t:detach(), t:slice(1, 2, 4), matrix:select(2, 1), matrix:select(2, 2) }
  all_are(total, t)
  all_are(total, matrix)
end

local function check_key_order()
  local tensors = {}
  for i = 1, 40 do
    local key = (i + 7 * rank) % 40
    tensors["t" .. key] = neap.full({ 2 }, key)
  end
  for name, t in pairs(dist.all_reduce(tensors)) do
    all_are(size * tonumber(name:sub(2)), t)
  end
end

local function check_graphs()
  local step = neap.compile(function(x)
    local doubled = x * 2
    local before = doubled + x
    dist.all_reduce { doubled, x }
    return doubled + before
  end)
  for _ = 1, 2 do
    local x = own { 3 }
    all_are(2 * total + 3 * rank, step(x))
    all_are(total, x)
  end
  for _, call in ipairs { dist.all_reduce, dist.broadcast, dist.barrier } do
    H.raises(function() neap.freeze(call, own { 1 }) end, "cannot be part of a frozen plan")
  end
end

local function check_gradients()
  local w, factor = own { 2 }, own { 2 }
  H.raises(function()
    neap.grad(w, function() dist.all_reduce(w) end)
  end, "while a gradient is being taken")
  H.raises(function()
    neap.grad(w, function() dist.all_reduce(w * 2) end)
  end, "has no gradient")
  local function spoil()
    local product = w * factor
    dist.broadcast(factor)
    return product:sum()
  end
  H.raises(function() neap.grad(w, spoil) end, "in place")
end

-- The last rank calls `wrong`, while the others make a good call.
local function check_refusal(wrong, ...)
  local t = own { 2 }
  local message = H.raises(function() (rank == size and wrong or dist.all_reduce)(t) end, ...)
  assert.equal(rank < size, message:find(("all_reduce: rank %d failed: "):format(size), 1, true) ~= nil, message)
  all_are(total, dist.all_reduce(t))
end

local function check_arguments()
  local freed, looped = own { 2 }, {}
  freed:free()
  looped[1] = looped
  check_refusal(function() dist.all_reduce() end, "the argument is nil")
  check_refusal(function(t) dist.all_reduce { a = { t, 5 } } end, "'a.2' is 5")
  check_refusal(function(t) dist.all_reduce { a = { b = t }, ["a.b"] = t } end, "both named 'a.b'")
  check_refusal(function() dist.all_reduce(looped) end, "contains itself")
  check_refusal(function(t) dist.all_reduce(t, "max") end, "'op' must be 'sum' or 'mean', got 'max'")
  check_refusal(function() dist.all_reduce { w = freed } end, "'w' has been freed")
  check_refusal(function(t) dist.all_reduce(t:gt(0)) end, "is bool")
  check_refusal(function(t) dist.all_reduce(t:cast "int32", "mean") end, "float dtype for a mean, got int32")
  check_refusal(function() dist.all_reduce(own { 1 }:expand { 2 }) end, "expand")
  check_refusal(function(t) dist.broadcast(t, size + 1) end, "'root' must be a number from 1 to " .. size)
  for _, root in ipairs { 0, 1.5, "1", false, 1e300, math.huge } do
    check_refusal(function(t) dist.broadcast(t, root) end, "root")
  end
  -- A GPU finds this only when the call waits for it.
  if H.DEVICE ~= "cpu" then
    check_refusal(function(t) dist.all_reduce(t:index_select(1, H.tensor({ 1, 9 }, "int64"))) end, "index_select")
  end
end

local function check_lent_memory()
  local pointer, owner = require "neap.pointer", own { 2 }
  local lent = pointer.wrap(pointer.address(owner), { 2 }, { device = H.DEVICE })
  dist.all_reduce { lent, owner }
  all_are(total, owner)
  pointer.revoke(lent)
  check_refusal(function() dist.all_reduce(lent) end, "revoked")
end

local function check_disagreement(usual, odd, usual_text, odd_text)
  local t = own { 2 }
  local sides = ("the ranks disagree: rank 1 has %s, but rank %d has %s"):format(usual_text, size, odd_text)
  H.raises(function() (rank == size and odd or usual)(t) end, sides)
  all_are(total, dist.all_reduce(t))
end

local function check_disagreements()
  local function named(t) dist.all_reduce { a = t, b = own { 2 } } end
  local function with_b(b)
    return function(t) dist.all_reduce { a = t, b = b or t } end
  end
  local b, sum = "'b' as float32 {2}", "a sum of 1 tensor"
  check_disagreement(named, with_b(own { 2, 1 }), b, "'b' as float32 {2, 1}")
  check_disagreement(named, with_b(own({ 2 }, "int32")), b, "'b' as int32 {2}")
  check_disagreement(named, with_b(nil), b, "'b' the same as 'a'")
  check_disagreement(named, function(t) dist.all_reduce { a = t, c = own { 2 } } end, b, "'c' as float32 {2}")
  check_disagreement(dist.all_reduce, named, sum, "a sum of 2 tensors")
  check_disagreement(dist.all_reduce, function(t) dist.all_reduce(t, "mean") end, sum, "a mean of 1 tensor")
  check_disagreement(dist.barrier, dist.all_reduce, "a barrier", sum)
  local from = "a broadcast of 1 tensor from rank "
  check_disagreement(dist.broadcast, function(t) dist.broadcast(t, 2) end, from .. 1, from .. 2)
end

-- One key is every rank's, and one each rank's own.
local function check_accumulators()
  local accumulator, freed = neap.accumulator { stamp = 3 }, neap.accumulator()
  local features = H.tensor({ { 0, 0 }, { rank, 0 } }, "int64")
  accumulator:add(3, H.tensor({ 0, 0 }, "int32"), features, own { 2 }, neap.ones { 2 })
  assert.equal(accumulator, dist.all_reduce(accumulator))
  local merged, expected = accumulator:serialize(), { total }
  for other = 1, size do
    expected[other + 1] = other
  end
  H.close(expected, merged.gradients)
  assert.same({ size, size }, { merged.num_updates, merged.hessians[1] })
  freed:free()
  check_refusal(function() dist.all_reduce(freed) end, "has been freed")
  check_refusal(function() dist.all_reduce(accumulator, "mean") end, "must be 'sum'")
  if size == 1 then return end
  local stale = rank == size and neap.accumulator { stamp = 2 } or accumulator
  H.raises(function() dist.all_reduce(stale) end, "the ranks disagree", "stamp 3", "stamp 2")
end

-- Garbage fills the last rank's memory, so all collect theirs and try again.
local function check_lack_of_memory()
  local t = own { 1000 }:to "cpu"
  local overlapping = { t, t:slice(1, 2) }
  collectgarbage()
  local ballast = { t:clone() }
  if rank == size then neap.set_memory_limit(neap.memory("cpu").live + 100, "cpu") end
  H.raises(function() dist.all_reduce(overlapping) end, "out of memory")
  table.remove(ballast)
  dist.all_reduce(overlapping)
  neap.set_memory_limit(nil, "cpu")
  all_are(total, t)
end

check_dtypes()
check_layouts(5, 7)
check_layouts(701, 800)
check_sharing()
check_key_order()
check_graphs()
check_gradients()
check_arguments()
check_lent_memory()
check_accumulators()
if size > 1 then
  check_disagreements()
  check_lack_of_memory()
  all_are(total, dist.all_reduce(own { 9 }:to(rank == 1 and "cpu" or H.DEVICE)))
end
dist.barrier()
print(("rank %d of %d is done"):format(rank, size))
