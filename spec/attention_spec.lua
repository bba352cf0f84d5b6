local H = require "spec.support.helpers"
local neap = require "neap"
local nn = neap.nn

-- Each dtype costs a GPU a set of programs. The finite differences run in float64 there.
local FLOATS = H.layer_floats "bfloat16"

-- Every query must see some key.
local function plain_attention(q, k, v, causal, mask, scale)
  local scores = q:matmul(k:transpose(-1, -2)) * (scale or q:size(-1) ^ -0.5)
  if mask then scores = mask:dtype() == "bool" and neap.where(mask, scores, -math.huge) or scores + mask end
  if causal then scores = neap.where(neap.ones_like(scores):tril():gt(0), scores, -math.huge) end
  return scores:softmax(-1):matmul(v)
end

describe("attention", function()
  it("agrees with its formula, for any sizes, masks, layouts and dtypes", function()
    H.seed(3)
    for round = 1, H.rounds(120) do
      local dtype = H.pick { "float32", "float32", H.pick(FLOATS) }
      local queries, keys = H.pick { 1, 3, 4, 17, 32, 70, 150 }, H.pick { 1, 5, 32, 70, 129, 270 }
      local depth, width = H.pick { 1, 7, 16, 32, 70 }, H.pick { 1, 7, 32, 70 }
      local inputs = {
        H.random({ 2, H.pick { 1, 2 }, queries, depth }, dtype),
        H.random({ 2, keys, depth }, dtype),
        H.random({ H.pick { 1, 2 }, keys, width }, dtype),
      }
      local causal, scale, mask = math.random(2) == 1, H.pick { false, false, 0.25 } or nil, nil
      if round % 4 == 1 then
        mask = neap.cat({ neap.ones({ 2, 1, 1, 1 }):gt(0), H.random({ 2, 1, 1, keys - 1 }, "bool") }, 4)
      elseif round % 4 == 2 then
        mask = H.random({ queries, keys }, dtype)
      elseif round % 8 == 3 then
        inputs[4] = H.random({ 2, queries, keys }, dtype)
      end
      H.same_layer(
        inputs,
        function(q, k, v, learnt)
          return nn.attention(q, k, v, { causal = causal, mask = learnt or mask, scale = scale })
        end,
        function(q, k, v, learnt) return plain_attention(q, k, v, causal, learnt or mask and mask:to "cpu", scale) end,
        "round " .. round
      )
    end
  end)

  for _, queries in ipairs { 2, 40 } do
    it(("gives zeros, also as gradients, where a query of %d sees nothing"):format(queries), function()
      local q, k = neap.randn { queries, 4 }, neap.randn { 200, 4 }
      local mask = neap.ones({ queries, 200 }):gt(0)
      mask[1]:fill_(false)
      mask[2]:slice(1, 1, 199):fill_(false)
      local grads, _, y = neap.grad({ q, k }, function()
        local y = nn.attention(q, k, k, { mask = mask })
        return y:sum(), y
      end)
      H.close({ 0, 0, 0, 0 }, y[1])
      H.close(k[200], y[2])
      H.close({ 0, 0, 0, 0 }, grads[1][1])
      assert.is_false(grads[2]:isnan():any())
    end)
  end

  it("stays exact when a large finite mask hides every key", function()
    local q, v = neap.zeros { 8, 2 }, neap.randn { 8, 2 }
    local grad = neap.grad(v, function() return nn.attention(q, q, v, { mask = neap.full({ 8, 8 }, -1e9) }):sum() end)
    H.close(neap.ones { 8, 2 }, grad)
  end)

  it("never holds all of the scores #cpu", function()
    local q = neap.randn { 4096, 8 }
    collectgarbage()
    neap.set_memory_limit(neap.memory().live + 4096 * 4096 / 4)
    finally(function() neap.set_memory_limit(math.huge) end)
    assert.is_false(neap.grad(q, function() return nn.attention(q, q, q, { causal = true }):sum() end):isnan():any())
  end)

  it("takes empty sequences, and says what does not fit", function()
    local x = neap.ones { 5, 2 }
    H.close(neap.zeros { 5, 2 }, nn.attention(x, neap.ones { 0, 2 }, neap.ones { 0, 2 }))
    H.raises(function() nn.attention(x, x, neap.ones { 4, 2 }) end, "{..., keys, e}")
    H.raises(function() nn.attention(x, x, x, { mask = x }) end, "scores' shape {5, 5}")
    H.raises(function() nn.attention(x, x, x, { mask = x:cast "int64" }) end, "must be bool")
  end)
end)
