local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

local INT32 = { dtype = "int32" }
local LOWEST, HIGHEST = H.HAS_INT64 and H.LOWEST_INT64 or -2 ^ 40, H.HAS_INT64 and H.HIGHEST_INT64 or 2 ^ 40
local SLOTS = { { {}, {} }, { {}, {} }, { { 1 }, { 1 } }, { { 3 }, { 3 } }, { { 2 }, { 2, 2 } } }

local function random_batch(rows, slots, extreme)
  local function id(low, high) return extreme and H.pick { low, low + 1, -1, 0, high } or math.random(-2, 9) end
  local partitions = H.each({ rows }, function() return id(-2 ^ 31, 2 ^ 31 - 1) end)
  local features = H.each({ rows }, function() return { id(LOWEST, HIGHEST), id(-2 ^ 31, 2 ^ 31 - 1) } end)
  return {
    H.tensor(partitions, "int32"),
    H.tensor(features, "int64"):reshape({ rows, 2 }):transpose(1, 2):contiguous():transpose(1, 2),
    H.random({ rows, unpack(slots[1]) }, "float32"),
    H.random({ rows, unpack(slots[2]) }, "float32"),
  }
end

-- The model maps the text of a key to { partition, feature, dimension, gradient, hessian }.
local function add_to_model(model, batch)
  local features = batch[2]:totable()
  for i, partition in ipairs(batch[1]:totable()) do
    local key = partition .. " " .. tostring(features[i][1]) .. " " .. features[i][2]
    model[key] = model[key] or { partition, features[i][1], features[i][2], {}, {} }
    for column = 3, 4 do
      local sums = model[key][column + 1]
      for k, value in ipairs(H.values(batch[column]:select(1, i))) do
        sums[k] = (sums[k] or 0) + value
      end
    end
  end
  return model
end

local function check_summary(model, summary, context)
  local rows, expected = {}, { {}, {}, {}, {} }
  for _, row in pairs(model) do
    rows[#rows + 1] = row
  end
  table.sort(rows, function(a, b)
    local part = a[1] ~= b[1] and 1 or a[3] ~= b[3] and 3 or 2
    return a[part] < b[part]
  end)
  for _, row in ipairs(rows) do
    for column, values in ipairs { { row[1] }, { row[2], row[3] }, row[4], row[5] } do
      table.move(values, 1, #values, #expected[column] + 1, expected[column])
    end
  end
  assert.same(expected[1], H.values(summary.partition_ids), context)
  for i, id in ipairs(H.values(summary.feature_ids)) do
    assert.is_true(id == expected[2][i], context)
  end
  H.close(expected[3], summary.gradients, nil, context)
  H.close(expected[4], summary.hessians, nil, context)
end

local function same_summary(a, b)
  for _, name in ipairs { "partition_ids", "feature_ids", "gradients", "hessians" } do
    if not neap.equal(a[name], b[name]) then return false end
  end
  return a.num_updates == b.num_updates and a.stamp == b.stamp
end

describe("an accumulator", function()
  local threads = neap.threads()
  after_each(function()
    neap.set_threads(threads)
    neap.set_memory_limit()
  end)

  it("matches a model under random calls", function()
    H.seed(42)
    for trial = 1, 40 do
      local slots, extreme, context = H.pick(SLOTS), trial % 3 == 0, "trial " .. trial
      local states = H.each({ 3 }, function()
        local acc = neap.accumulator { gradient_shape = slots[1], hessian_shape = slots[2] }
        return { acc = acc, stamp = 0, updates = 0, sums = {} }
      end)
      local function expect_add(state, stamp, batch, accepted)
        assert.equal(stamp == state.stamp, accepted, context)
        if accepted then
          state.updates, state.sums = state.updates + 1, add_to_model(state.sums, batch)
        end
      end
      local function batch() return random_batch(H.pick { 0, 1, 5, 40, 150 }, slots, extreme) end
      for _ = 1, 15 do
        local state, stamp, call = H.pick(states), math.random(0, 1), math.random(6)
        if call <= 2 then
          local own = batch()
          expect_add(state, stamp, own, state.acc:add(stamp, unpack(own)))
          check_summary(add_to_model({}, own), neap.make_summary(unpack(own)), context)
        elseif call <= 4 then
          local receivers = H.each({ math.random(5) }, function() return H.pick(states) end)
          local batches = H.each({ #receivers }, function(p) return { receivers[p[1]].acc, unpack(batch()) } end)
          for i, accepted in ipairs(neap.accumulate(stamp, batches)) do
            expect_add(receivers[i], stamp, { unpack(batches[i], 2) }, accepted)
          end
        elseif call == 5 then
          local summary = state.acc:flush(state.stamp, 1 - state.stamp)
          check_summary(state.sums, summary, context)
          assert.equal(state.updates, summary.num_updates)
          state.stamp, state.updates, state.sums = 1 - state.stamp, 0, {}
        else
          local saved = H.pick(states).acc:serialize()
          state.acc:deserialize(saved)
          state.stamp, state.updates = saved.stamp, saved.num_updates
          state.sums = add_to_model({}, { saved.partition_ids, saved.feature_ids, saved.gradients, saved.hessians })
        end
      end
      for _, state in ipairs(states) do
        local saved = state.acc:serialize()
        check_summary(state.sums, saved, context)
        local counts = { state.acc:stamp(), state.acc:num_updates(), #state.acc }
        assert.same({ state.stamp, state.updates, #saved.gradients }, counts)
      end
    end
  end)

  it("sums large batches, with few keys or many, as segment_sum does #threads", function()
    H.seed(43)
    for _, case in ipairs { { 3, 40, {} }, { 50, 3000, {} }, { 2, 90, { 2 } }, { 9, 9000, { 2 } } } do
      neap.set_threads(H.pick { 2, 3, 8 })
      local rows, partitions, features = 200003, case[1], case[2]
      -- Features in close pairs that lie far apart, which the first sort keys cannot tell apart.
      local ids = neap.range(1, features, 1, { dtype = "int64" })
      ids = ids:floor_div(2) * (2 ^ 62 / 8192) - 2 ^ 62 + ids % 2
      local acc = neap.accumulator { gradient_shape = case[3], hessian_shape = case[3] }
      local totals, counts = 0, 0
      for _ = 1, 2 do
        local p, f = neap.randint(1, partitions, { rows }, INT32), neap.randint(1, features, { rows })
        local g = neap.randn { rows, unpack(case[3]) }
        assert.is_true(acc:add(0, p, neap.stack({ ids:index_select(1, f), f * 0 }, 2), g, g:ones_like()))
        totals = totals + g:cast("float64"):segment_sum((p - 1) * features + f, partitions * features)
        counts = counts + f:ones_like():segment_sum((p - 1) * features + f, partitions * features)
      end
      local summary, present = acc:flush(0, 1), counts:nonzero():flatten()
      for _, name in ipairs { "partition_ids", "feature_ids", "gradients", "hessians" } do
        summary[name] = summary[name]:to(H.DEVICE)
      end
      assert.is_true(neap.equal(((present - 1):floor_div(features) + 1):cast "int32", summary.partition_ids))
      assert.is_true(neap.equal(ids:index_select(1, (present - 1) % features + 1), summary.feature_ids:select(2, 1)))
      assert.is_true(neap.allclose(totals:index_select(1, present):cast "float32", summary.gradients))
      local hessians = summary.hessians:reshape({ #present, -1 }):select(2, -1)
      assert.is_true(neap.equal(counts:index_select(1, present):cast "float32", hessians))
    end
  end)

  it("gives the same bits on 1 and on 8 threads #cpu", function()
    H.seed(44)
    for _, case in ipairs { { 1e7, 5 }, { 4e5, 3e4 } } do
      local rows = case[1]
      local p, f =
        neap.randint(1, case[2], { rows }, INT32), neap.zeros({ 1, 2 }, { dtype = "int64" }):expand { rows, 2 }
      -- Terms of every magnitude that cancel, so that even float32 shows the order of the additions.
      local huge = (neap.randn { rows / 2 } * 10):exp()
      p:slice(1, rows / 2 + 1, rows):copy_(p:slice(1, 1, rows / 2))
      local g = neap.cat { huge, -huge }
      neap.set_threads(1)
      local alone = neap.make_summary(p, f, g, g)
      neap.set_threads(8)
      assert.is_true(same_summary(alone, neap.make_summary(p, f, g, g)) and alone.gradients:ne(0):any())
    end
  end)

  it("checks before the stamp, and changes no accumulator of a call that fails", function()
    H.seed(45)
    local acc, other, good = neap.accumulator(), neap.accumulator(), random_batch(4, SLOTS[1])
    acc:add(0, unpack(good))
    local before, wide = acc:serialize(), good[2]:clone():set(3, 2, -2 ^ 31 - 1)
    for text, bad in pairs {
      ["'partition_ids' must be int32 of shape {4}, got int64"] = { good[1]:cast "int64", unpack(good, 2) },
      ["'feature_ids' must be int64 of shape {4, 2}"] = { good[1], good[2]:slice(1, 2), unpack(good, 3) },
      ["'gradients' must be float32"] = { good[1], good[2], good[3]:cast "float64", good[4] },
      ["'hessians' must be float32 of shape {4}"] = { good[1], good[2], good[3], good[4]:unsqueeze(2) },
      ["'hessians' must be a tensor, got 1"] = { good[1], good[2], good[3], 1 },
      ["row 3 of 'feature_ids' has the dimension -2147483649"] = { good[1], wide, unpack(good, 3) },
    } do
      H.raises(function() acc:add(0, unpack(bad)) end, "add: ", text)
      H.raises(function() acc:add(7, unpack(bad)) end, text)
      H.raises(
        function() neap.accumulate(0, { { acc, unpack(good) }, { other, unpack(bad) } }) end,
        "accumulate: ",
        text
      )
      local state = { stamp = 3, num_updates = 1 }
      state.partition_ids, state.feature_ids, state.gradients, state.hessians = unpack(bad)
      H.raises(function() acc:deserialize(state) end, "deserialize: ", text)
    end
    H.raises(function() neap.accumulate(0, { { acc, unpack(good) }, { acc } }) end, "batch 2 must be {accumulator,")
    H.raises(function() acc:flush(1, 2) end, "flush: the stamp is 1, but the accumulator is at 0")
    H.raises(function() acc:flush(0, 0) end, "the next stamp must differ")
    H.raises(function() acc:flush(0) end, "the next stamp must be a whole number, got nil")
    H.raises(function() acc:add(0.5, unpack(good)) end, "the stamp must be a whole number")
    H.raises(function() acc:deserialize(neap.make_summary(unpack(good))) end, "'num_updates' must be a whole number")
    local negative = acc:serialize()
    negative.num_updates = -1
    H.raises(function() acc:deserialize(negative) end, "'num_updates' is -1")
    H.raises(function() neap.grad(good[3], acc.add, acc, 0, unpack(good)) end, "'gradients' is being differentiated")
    assert.is_true(same_summary(before, acc:serialize()) and other:num_updates() == 0)
  end)

  it("keeps everything when a flush or an add runs out of memory", function()
    local rows = 50000
    local p, g = neap.range(1, rows, 1, INT32), neap.ones { rows }
    local f, acc = neap.zeros({ rows, 2 }, { dtype = "int64" }), neap.accumulator()
    acc:add(0, p, f, g, g)
    local before = acc:serialize()
    collectgarbage()
    collectgarbage()
    neap.set_memory_limit(neap.memory().live + 1e6)
    H.raises(function() acc:flush(0, 1) end, "flush: out of memory")
    H.raises(function() acc:add(0, -p, f, g, g) end, "add: out of memory", "the limit is")
    neap.set_memory_limit()
    assert.is_true(same_summary(before, acc:serialize()))
  end)

  it("takes memory by its keys, not by the rows that it was given", function()
    for _, case in ipairs { { 1024, 4 }, { 5000, 100 }, { 3000, 3000 } } do
      local rows, keys = unpack(case)
      local ids, ones = neap.range(1, rows, 1, { dtype = "int32" }) % keys, neap.ones { rows }
      local features, acc = neap.zeros({ rows, 2 }, { dtype = "int64" }), neap.accumulator()
      collectgarbage()
      local before = neap.memory().live
      for _ = 1, 3 do
        acc:add(0, ids, features, ones, ones)
        assert.is_true(neap.memory().live - before <= 160 * keys)
      end
    end
  end)

  it("takes only slots that are scalar, diagonal or full", function()
    for _, slots in ipairs { { { 2 }, {} }, { {}, { 2 } }, { { 2 }, { 2, 3 } }, { { 2, 2 }, { 2, 2 } } } do
      H.raises(function() neap.accumulator { gradient_shape = slots[1], hessian_shape = slots[2] } end, "does not go")
    end
    H.raises(function() neap.accumulator { gradient_shape = { 0 }, hessian_shape = { 0 } } end, "0 classes")
  end)

  it("keeps all 64 bits of a stamp #int64", function()
    local acc = neap.accumulator { stamp = LOWEST, gradient_shape = { 2 }, hessian_shape = { 2, 2 } }
    assert.is_true(acc:stamp() == LOWEST and acc:serialize().stamp == LOWEST)
    assert.matches("at stamp %-9223372036854775808L*: 0 keys from 0 updates, gradients {2}", tostring(acc))
  end)
end)
