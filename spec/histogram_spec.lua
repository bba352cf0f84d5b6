local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

-- Quarters, whose sums are exact whichever way they are added. No hessian is 0, so every cell has a key.
local function binned_batch(rows, columns, partitions, bins)
  local first = math.random(-3, 3)
  return {
    neap.randint(first, first + partitions - 1, { rows }, { dtype = "int32" }),
    neap.randint(0, bins - 1, { rows, columns }, { dtype = "uint8" }),
    neap.randint(-40, 40, { rows }) / 4,
    neap.randint(1, 40, { rows }) / 4,
  }
end

local function spelt_out(batch)
  local rows, columns = unpack(batch[2]:shape())
  local function spread(t) return t:unsqueeze(2):expand({ rows, columns }):flatten() end
  local dimensions = (neap.ones({ rows, columns }, { dtype = "int64" }):cumsum(2) - 1):flatten()
  return spread(batch[1]),
    neap.stack({ batch[2]:cast("int64"):flatten(), dimensions }, 2),
    spread(batch[3]),
    spread(batch[4])
end

local function same_summary(expected, got, context)
  assert.equal(expected.num_updates, got.num_updates, context)
  for _, name in ipairs { "partition_ids", "feature_ids", "gradients", "hessians" } do
    assert.is_true(expected[name]:equal(got[name]), (context or "") .. name)
  end
end

describe("add_binned", function()
  it("sums what add would, in any mixture with it", function()
    H.seed(1)
    for round = 1, H.rounds(60) do
      local dense, sparse, columns = neap.accumulator(), neap.accumulator(), H.pick { 1, 2, 5, 7, 8, 29, 60 }
      local batch
      for _ = 1, math.random(4) do
        local rows = H.pick { 0, 1, 3, 50, 700 }
        batch = batch and math.random(3) == 1 and batch
          or binned_batch(rows, columns, H.pick { 1, 2, 40 }, H.pick { 2, 256 })
        if math.random(4) == 1 then batch[2] = batch[2]:transpose(1, 2):contiguous():transpose(1, 2) end
        assert.is_true(sparse:add(0, spelt_out(batch)))
        assert.is_true(math.random(5) == 1 and dense:add(0, spelt_out(batch)) or dense:add_binned(0, unpack(batch)))
        assert.equal(#sparse, #dense)
      end
      same_summary(sparse:serialize(), dense:serialize(), round .. " ")
      same_summary(sparse:flush(0, 1), dense:flush(0, 1), round .. " ")
      assert.same({ 0, 0 }, { #dense, dense:num_updates() })
    end
  end)

  it("shares a long batch among threads #cpu", function()
    local threads = neap.threads()
    finally(function() neap.set_threads(threads) end)
    H.seed(2)
    for _, case in ipairs { { 70001, 3, 1, 1 }, { 40000, 30, 3, 2 }, { 50003, 9, 100, 7 } } do
      neap.set_threads(case[4])
      local batch, acc = binned_batch(case[1], case[2], case[3], 256), neap.accumulator()
      acc:add_binned(0, unpack(batch))
      local summary = acc:flush(0, 1)
      summary.num_updates = nil
      same_summary(neap.make_summary(spelt_out(batch)), summary)
    end
  end)

  it("keeps small terms beside large ones, in any order", function()
    local terms = neap.tensor { 1e6, 0.001, -1e6, 0.002 }
    local sums = {}
    for i, ordered in ipairs { terms, terms:flip(1) } do
      local acc = neap.accumulator()
      acc:add_binned(
        0,
        neap.zeros({ 4 }, { dtype = "int32" }),
        neap.zeros({ 4, 1 }, { dtype = "uint8" }),
        ordered,
        terms
      )
      sums[i] = acc:flush(0, 1).gradients[1]
    end
    assert.equal(sums[1], sums[2])
    assert.near(0.003, sums[1], 1e-8)
  end)

  it("obeys the stamp, and is replaced by deserialize", function()
    local acc, batch = neap.accumulator { stamp = 5 }, binned_batch(9, 2, 2, 4)
    assert.is_false(acc:add_binned(4, unpack(batch)))
    assert.same({ 0, 0 }, { #acc, acc:num_updates() })
    assert.is_true(acc:add_binned(5, unpack(batch)))
    H.raises(function() acc:flush(4, 6) end, "the stamp is 4")
    assert.is_true(#acc > 0)
    assert.equal(0, #acc:deserialize(neap.accumulator():serialize()))
  end)

  it("refuses a bad batch, and changes nothing", function()
    local acc = neap.accumulator()
    for _, case in ipairs {
      { 2, neap.zeros { 2, 2 }, "'bins' must be uint8 of shape {2, 2}" },
      { 2, neap.zeros({ 3, 2 }, { dtype = "uint8" }), "'bins' must be uint8 of shape {2, 2}" },
      { 2, 7, "'bins' must be a tensor" },
      { 3, neap.tensor { 1, 0 / 0 }, "a gradient is NaN" },
      { 4, neap.tensor { 1, -math.huge }, "a hessian is infinite" },
      { 1, H.tensor({ -2 ^ 31, 2 ^ 31 - 1 }, "int32"), "more than 65536 in a row" },
    } do
      local batch = binned_batch(2, 2, 1, 4)
      batch[case[1]] = case[2]
      H.raises(function() acc:add_binned(0, unpack(batch)) end, "add_binned: ", case[3])
    end
    assert.equal(0, acc:num_updates())
    local of_classes = neap.accumulator { gradient_shape = { 2 }, hessian_shape = { 2 } }
    H.raises(function() of_classes:add_binned(0, unpack(binned_batch(2, 2, 1, 4))) end, "scalar gradients")
  end)
end)
