-- The other specs run on the GPU too. These reach the paths that its kernels take only for large tensors.
local H = require "spec.support.helpers"
local neap = require "neap"

local function map(values, fn)
  return H.each({ #values }, function(p) return fn(values[p[1]]) end)
end

-- Calls `fn` on each device. A tolerance is relative to the largest element.
local function agree(context, tolerance, fn, ...)
  local on_cpu = map({ ... }, function(value) return neap.is_tensor(value) and value:to "cpu" or value end)
  local got, expected = { fn(...) }, { fn(unpack(on_cpu)) }
  assert.is_true(#expected > 0)
  for i, want in ipairs(expected) do
    assert.same({ "cuda", want:dtype(), want:shape() }, { got[i]:device(), got[i]:dtype(), got[i]:shape() }, context)
    local atol = tolerance * (want:numel() > 0 and want:cast("float64"):abs():max():item() or 0)
    local own = got[i]:to "cpu"
    assert.is_true(
      neap.equal(want, own) or tolerance > 0 and neap.allclose(own, want, { rtol = 0, atol = atol }),
      context
    )
  end
end

local function tolerance_of(dtype) return 8 * (H.TOLERANCE[dtype] or 0) end

describe("the GPU agrees with the CPU #cuda", function()
  it("on elementwise ops in vectors, with tails, offsets and broadcasts", function()
    H.seed(51)
    for _, dtype in ipairs { "uint8", "int64", "float16", "float32" } do
      for _, shape in ipairs { { 9001 }, { 40, 256 }, { 3, 33, 112 }, { 101, 103 } } do
        local a, b = H.random(shape, dtype):contiguous(), H.random(shape, dtype)
        local row, column = H.random({ shape[#shape] }, dtype):contiguous(), a:slice(-1, 1, 1)
        agree(dtype, tolerance_of(dtype), function(x, y, r, c)
          local flat = x:flatten()
          return x + y, x + r, x + c, x + 3, flat:slice(1, 2) + flat:slice(1, 1, -2), x:clone():add_(r)
        end, a, b, row, column)
        agree(
          dtype,
          0,
          function(x, y) return x:lt(y), x:lt(y):where(x, 1), x:cast "bfloat16", x:flip(-1), x:clone():fill_(7) end,
          a,
          b
        )
      end
    end
  end)

  it("on large elementwise ops that are strided or transposed, also in place", function()
    H.seed(50)
    for _, dtype in ipairs { "int8", "bfloat16", "float32" } do
      for _, shape in ipairs { { 401, 339 }, { 47, 5, 2, 305 } } do
        local a, b = H.random(shape, dtype):contiguous(), H.random(shape, dtype):transpose(1, -1):contiguous()
        agree(dtype, 0, function(x, turned)
          local y = turned:transpose(1, -1)
          return x + y, y:contiguous(), x - x:slice(1, 1, 1), x:lt(y):where(y, 2), y:flip(1), x:clone():add_(y)
        end, a, b)
      end
    end
  end)

  it("on reductions that are cut into parts", function()
    H.seed(52)
    for _, shape in ipairs { { 300007 }, { 20011, 3 }, { 3, 20011 }, { 700, 130 }, { 9, 1000, 17 } } do
      for _, dtype in ipairs { "float32", "int32" } do
        local t = H.random(shape, dtype)
        for dim = 1, #shape do
          agree(
            dtype,
            tolerance_of(dtype),
            function(x) return x:sum(dim), x:sum { 1, #shape > 1 and #shape or nil } end,
            t
          )
          agree(dtype, 0, function(x) return x:max(dim), x:argmax(dim), x:argmin() end, t)
          agree(dtype, tolerance_of(dtype), neap.cumsum, t, dim)
        end
      end
    end
  end)

  it("on the softmaxes and norms of long lines", function()
    H.seed(53)
    for _, shape in ipairs { { 2, 9001 }, { 3001, 3 }, { 37, 300 } } do
      agree(
        "",
        1e-5,
        function(x, weight, labels)
          return x:softmax(1), x:log_softmax(2), neap.nn.layer_norm(x, weight, weight), neap.nn.cross_entropy(x, labels)
        end,
        H.random(shape, "float32"),
        neap.randn { shape[2] },
        neap.randint(1, shape[2], { shape[1] })
      )
    end
  end)

  it("on lines that are read in vectors, with the same bits at any address", function()
    H.seed(60)
    local function folds(x, weight)
      local with_tails = x:slice(2, 1, -4):sum(2)
      return x:sum(2), x:sum(), with_tails, x:argmax(2), x:softmax(2), neap.nn.layer_norm(x, weight, weight)
    end
    for _, dtype in ipairs { "float32", "float16" } do
      for _, shape in ipairs { { 2, 20008 }, { 37, 264 } } do
        local x, weight = neap.randn(shape):cast(dtype), neap.randn({ shape[2] }):cast(dtype)
        agree(dtype, tolerance_of(dtype), folds, x, weight)
        local moved = neap.cat({ weight:slice(1, 1, 1), x:flatten() }, 1):slice(1, 2):reshape(shape)
        local aligned = { folds(x, weight) }
        for i, result in ipairs { folds(moved, weight) } do
          assert.is_true(neap.equal(aligned[i], result))
        end
        agree(dtype, 0, function(t) return t:roll(8, 2), t:roll({ 1, 3 }, { 1, 2 }) end, x)
        agree(dtype, 0, function(t) return t:roll(8, 2), t:roll(1, 2) end, moved)
      end
    end
  end)

  it("on stable sorts of long and short lines, in every dtype", function()
    H.seed(54)
    for _, dtype in ipairs(H.DTYPES) do
      for _, shape in ipairs { { 2, 2049 }, { 4500, 2 }, { 2048 }, { 300, 5 } } do
        local t, dim = H.random(shape, dtype), shape[1] == 2 and 2 or math.random(#shape)
        agree(dtype, 0, neap.sort, t, dim, H.pick { true, false })
        agree(dtype, 0, neap.topk, t, math.min(t:shape()[dim] - 1, H.pick { 2, 32, 33 }), dim)
      end
    end
    local odd = neap
      .tensor({ 0 / 0, -0.0, math.huge, 0, -math.huge, 1e-42, -1e-42 })
      :index_select(1, neap.randint(1, 7, { 5000 }))
    agree("specials", 0, function(x) return (select(2, x:sort())) end, odd)
  end)

  it("on scatters into few sums, and repeats them bit for bit", function()
    H.seed(55)
    for _, case in ipairs { { { 40003 }, 3 }, { { 3000, 12 }, 50 }, { { 1100, 2, 5 }, 900 }, { { 33, 33000 }, 2 } } do
      local shape, sums = unpack(case)
      for _, dtype in ipairs { "float32", "int16" } do
        local values, ids = H.random(shape, dtype), neap.randint(1, sums, { shape[1] })
        local base = H.random({ sums, unpack(shape, 2) }, dtype)
        agree(dtype, 10 * tolerance_of(dtype), neap.segment_sum, values, ids, sums)
        agree(dtype, 10 * tolerance_of(dtype), neap.scatter_add, base, 1, neap.randint(1, sums, shape), values)
        agree(dtype, 0, neap.index_select, base, 1, ids)
        assert.is_true(neap.equal(values:segment_sum(ids, sums), values:segment_sum(ids, sums)))
      end
    end
  end)

  it("on joins of more tensors than one launch takes", function()
    H.seed(56)
    for _, width in ipairs { 1, 6, 64 } do
      local pieces = H.each(
        { 200 },
        function() return H.random({ 3, width }, H.pick { "int16", "int16", "int16", "uint8" }) end
      )
      agree(
        "",
        0,
        function(...) return neap.cat({ ... }, 1), neap.cat({ ... }, 2), neap.stack({ ... }, 2) end,
        unpack(pieces)
      )
    end
  end)

  it("on every random stream", function()
    for _, draw in ipairs {
      { 0, "rand", { 1001 }, { dtype = "float32" } },
      { 0, "rand", { 1001 }, { dtype = "float64" } },
      { 0, "rand", { 300 }, { dtype = "bfloat16" } },
      { 1e-6, "randn", { 1001 }, {} },
      { 1e-14, "randn", { 700 }, { dtype = "float64" } },
      { 0, "randint", -5, 2 ^ 50, { 1001 }, {} },
      { 0, "randint", 0, 9, { 1001 }, { dtype = "int8" } },
      { 0, "randperm", 3000, {} },
    } do
      agree(draw[2], draw[1], function(t)
        neap.seed(-2 ^ 40)
        draw[#draw].device = t:device()
        return neap[draw[2]](unpack(draw, 3)), neap[draw[2]](unpack(draw, 3))
      end, neap.zeros {})
    end
    for _, replace in ipairs { true, false } do
      agree("multinomial", 0, function(weights)
        neap.seed(57)
        return weights:multinomial(300, replace)
      end, neap.rand { 3, 1001 })
    end
  end)

  it("on a step over more parameters than one launch takes, and over two views of one", function()
    H.seed(58)
    local params = H.each(
      { 150 },
      function(p) return neap.randn({ p[1] * 13 }, { dtype = p[1] % 70 == 0 and "float64" or nil }) end
    )
    agree("", 1e-5, function(...)
      local own = map({ ... }, neap.clone)
      own[#own + 1] = own[#own]:reshape { 2, -1 }
      local grads, opt = map(own, neap.sin), neap.optim.AdamW(own, { lr = 0.1 })
      opt:step(grads)
      opt:step(grads)
      return unpack(own)
    end, unpack(params))
  end)
end)

describe("the GPU's layers agree with the CPU's #cuda", function()
  local nn = neap.nn

  -- The layer's result, and the gradients of its dot product with numbers that are exact on either device.
  local function with_gradients(layer)
    return function(...)
      local inputs = { ... }
      local grads, _, y = neap.grad(inputs, function()
        local y = layer(unpack(inputs))
        local weights = neap.range(1, y:numel(), 1, { device = y:device() }) % 7 - 3
        return (y * weights:cast(y:dtype()):reshape(y:shape())):sum(), y
      end)
      return y, unpack(grads)
    end
  end

  local function randn(...) return unpack(map({ ... }, neap.randn)) end

  it("on convolutions of several tiles, parts and phases", function()
    H.seed(61)
    for name, case in pairs {
      tall = { { 2, 15, 9, 10 }, { 131, 15, 3, 3 }, { padding = 1 } },
      phased = {
        { 3, 10, 13, 29 },
        { 10, 5, 5, 3 },
        { stride = { 2, 4 }, dilation = { 3, 2 }, padding = 2, groups = 2 },
      },
      depthwise = { { 3, 2, 41, 43 }, { 4, 1, 4, 5 }, { padding = { 2, 1 }, groups = 2 } },
    } do
      local function layer(x, w, bias) return nn.conv2d(x, w, bias, case[3]) end
      agree(name, 1e-5, with_gradients(layer), randn(case[1], case[2], { case[2][1] }))
    end
  end)

  it("on a convolution whose coordinates pass 32 bits", function()
    local x, w = neap.randint(-9, 9, { 1, 5, 1, 1 }):cast "float32", neap.randint(-9, 9, { 4, 5, 1, 1 }):cast "float32"
    local y = nn.conv2d(x:expand { 1, 5, 1, 2 ^ 32 + 1 }, w, nil, { stride = 2 ^ 20 })
    assert.is_true(neap.equal(nn.conv2d(x, w):expand { 1, 4, 1, 4097 }, y))
  end)

  it("on pools whose windows overlap, touch or leave gaps, to the second derivative", function()
    H.seed(62)
    for _, o in ipairs { { stride = 2, padding = 1 }, { stride = 3, padding = 1 }, { stride = 3 }, { stride = 4 } } do
      local function slope(x)
        return (neap.grad(x, function() return (nn.max_pool2d(x, 3, o) * nn.max_pool2d(x, 3, o)):sum() end))
      end
      agree("stride " .. o.stride, 1e-6, with_gradients(slope), randn { 1, 5, 17, 20 })
    end
  end)

  it("on norms whose sums are cut into parts, with the same bits at any address", function()
    H.seed(63)
    local function batch_norm(x, w, bias) return nn.batch_norm(x, nil, nil, w, bias, { training = true }) end
    for _, case in ipairs {
      { nn.layer_norm, { 300, 72 } },
      { batch_norm, { 9, 2, 1028 } },
      { batch_norm, { 9, 2, 333 } },
    } do
      local layer, shape = with_gradients(case[1]), case[2]
      local x, w = neap.randn(shape) + 5, neap.randn { shape[2] }
      agree("", 1e-5, layer, x, w, w * 2)
      local aligned = { layer(x, w, w * 2) }
      local moved = neap.cat({ w:slice(1, 1, 1), x:flatten() }, 1):slice(1, 2):reshape(shape)
      for i, result in ipairs { layer(moved, w, w * 2) } do
        assert.is_true(neap.equal(aligned[i], result))
      end
    end
  end)

  it("on attention over several tiles, with heads wider than a block's", function()
    H.seed(64)
    local function layer(q, k, v) return nn.attention(q, k, v, { causal = true }) end
    agree("wide values", 1e-5, with_gradients(layer), randn({ 66, 5 }, { 131, 5 }, { 131, 130 }))
    agree("deep keys", 1e-5, with_gradients(layer), randn({ 131, 130 }, { 66, 130 }, { 66, 5 }))
  end)

  it("and stay in bounds after bad offsets and ids", function()
    local w, ids = neap.ones { 3, 2 }, neap.ones({ 50 }, { dtype = "int64" })
    local function train(offsets)
      return function()
        neap.grad(w, function() return nn.embedding_bag(ids, w, offsets):sum() end)
      end
    end
    H.raises(train { 1, 2 ^ 40, -2 ^ 40 }, "offset 1099511627776 at position 2")
    ids[40] = 2 ^ 40
    H.raises(train { 1, 9 }, "index 1099511627776 at position 40")
  end)

  it("on RMSprop with all its state, for plain and strided parameters", function()
    H.seed(65)
    agree("", 1e-5, function(a, b)
      local params = { a:clone(), b:clone():transpose(1, 2) }
      local opt = neap.optim.RMSprop(params, { eps = 1e-3, weight_decay = 0.1, momentum = 0.5, centered = true })
      for _ = 1, 3 do
        opt:step(map(params, neap.cos))
      end
      return unpack(params)
    end, randn({ 1500 }, { 7, 9 }))
  end)
end)

describe("a fused group on the GPU #cuda", function()
  -- It has numbers, broadcasts, a bool, casts, two results and a write in place.
  local GROUP = [[
    local neap = require "neap"
    return function(x, row, column, total, scale)
      local y = x * scale + row
      local z = (y:gt(column):where(y * y, -x) - column):cast "float32" * 3
      total:add_(z:cast(x:dtype()))
      return y, z
    end]]
  local group = loadstring(GROUP)()

  it("is one launch with the bits of its ops, for any size and numbers", function()
    H.seed(59)
    for _, case in ipairs {
      { "float16", { 40, 256 }, { 64, 136 } },
      { "float16", { 9001 }, { 8199 } },
      { "float32", { 7, 5 }, { 101, 103 } },
    } do
      local dtype, compiled = case[1], neap.compile(group)
      for round, shape in ipairs { case[2], case[3] } do
        local x, row = neap.randn(shape):cast(dtype), neap.randn({ shape[#shape] }):cast(dtype)
        local column = neap.randn(#shape > 1 and { shape[1], 1 } or { 1 }):cast(dtype)
        local total, own_total = x:clone(), x:clone()
        local y, z = group(x, row, column, total, round / 3)
        local before = neap.cuda.stats()
        local own_y, own_z = compiled(x, row, column, own_total, round / 3)
        local after = neap.cuda.stats()
        assert.equal(1, after.launches - before.launches)
        assert.is_true(round == 1 or after.compiled + after.cache_hits == before.compiled + before.cache_hits)
        assert.is_true(neap.equal(y, own_y) and neap.equal(z, own_z) and neap.equal(total, own_total))
      end
    end
  end)

  it("wraps integers, in place in a strided view", function()
    local function update(t, x) return t:slice(2, 1, -1, 2):add_(x * x * 40503 + 1) end
    agree("", 0, function(t, x)
      t = t:clone()
      neap.compile(update)(t, x)
      return t
    end, neap.randint(0, 9, { 5, 14 }, { dtype = "int32" }), neap.randint(0, 1e6, { 5, 7 }, { dtype = "int32" }))
  end)

  it("runs step by step once too many programs are loaded", function()
    local code = ([[
      local group = loadstring(%q)()
      local x = neap.randn({ 30, 20 }, { device = "cuda", dtype = "float16" })
      local total, own_total = x:clone(), x:clone()
      local y, z = group(x, x[1], x:slice(2, 1, 1), total, 0.3)
      local before = neap.cuda.stats().launches
      local own_y, own_z = neap.compile(group)(x, x[1], x:slice(2, 1, 1), own_total, 0.3)
      print(neap.cuda.stats().launches - before > 1, neap.equal(y, own_y), neap.equal(z, own_z),
        neap.equal(total, own_total))]]):format(GROUP)
    local output = H.shell(("NEAP_CUDA_FUSED_PROGRAMS=0 %s/bin/neap -e %s"):format(H.BUILD, H.quote(code)))
    assert.equal("true\ttrue\ttrue\ttrue\n", output)
  end)
end)
