local H = require "spec.support.helpers"
local neap = require "neap"
local nn = neap.nn

-- Each dtype costs a GPU a set of programs. The finite differences run in float64 there.
local FLOATS = H.layer_floats "float16"

local function pair(choices) return { H.pick(choices), H.pick(choices) } end

local function padded(x, padding, value)
  for i = 1, 2 do
    local shape = x:shape()
    shape[2 + i] = padding[i]
    local border = neap.full(shape, value, { dtype = "float64", device = "cpu" })
    x = neap.cat({ border, x, border }, 2 + i)
  end
  return x
end

-- What each tap sees, as {n, channels, taps, height, width}.
local function windows(x, size, o, value)
  x = padded(x, o.padding, value)
  return neap.stack(
    H.each(size, function(tap)
      local seen = x
      for i = 1, 2 do
        local spacing = o.dilation and o.dilation[i] or 1
        seen = seen:slice(2 + i, 1 + (tap[i] - 1) * spacing, -1 - (size[i] - tap[i]) * spacing, o.stride[i])
      end
      return seen
    end),
    3
  )
end

local function plain_convolution(x, w, bias, o)
  local seen = windows(x, { w:size(3), w:size(4) }, o, 0)
  local columns = seen:reshape { #x, o.groups, w[1]:numel(), seen:size(4) * seen:size(5) }
  local y = w:reshape({ o.groups, #w / o.groups, -1 }):matmul(columns):reshape { #x, #w, seen:size(4), seen:size(5) }
  return bias and y + bias:reshape { -1, 1, 1 } or y
end

local function image(channels, size, o, dtype)
  local shape = { H.pick { 0, 1, 1, 2, 2, 3, 5 }, channels }
  for i = 1, 2 do
    local span = (size[i] - 1) * (o.dilation and o.dilation[i] or 1) + 1
    shape[2 + i] = math.max(span - 2 * o.padding[i], 1) + H.pick { 0, 1, 2, 5, 15, H.DEVICE == "cpu" and 40 or 7 }
  end
  return H.random(shape, dtype)
end

describe("conv2d", function()
  it("agrees with a product of its windows, for any geometry, layout and dtype", function()
    H.seed(1)
    for round = 1, H.rounds(160) do
      local o =
        { stride = pair { 1, 1, 1, 2, 3, 4 }, padding = pair { 0, 1, 1, 2, 6 }, dilation = pair { 1, 1, 1, 2, 3 } }
      local size, dtype = pair { 1, 2, 3, 3, 5 }, H.pick { "float32", "float32", H.pick(FLOATS) }
      local channels = H.pick {
        { 1, 1, 1 },
        { 1, 3, 17 },
        { 1, 70, 33 },
        { 1, 9, 70 },
        { 2, 2, 3 },
        { 3, 1, 2 },
        { 3, 1, 1 },
        { 19, 1, 1 },
      }
      o.groups = channels[1]
      local inputs = {
        image(o.groups * channels[2], size, o, dtype),
        H.random({ o.groups * channels[3], channels[2], size[1], size[2] }, dtype),
      }
      inputs[3] = round % 3 > 0 and H.random({ #inputs[2] }, dtype) or nil
      -- The smooth ops on both sides become epilogues when they are compiled.
      local around = dtype:find "16" and neap.clone or function(t) return t * 0.5 end
      H.same_layer(
        inputs,
        function(x, w, b) return around(nn.conv2d(around(x), w, b, o)) end,
        function(x, w, b) return around(plain_convolution(around(x), w, b, o)) end,
        "round " .. round
      )
    end
  end)

  it("needs no memory for the gaps of a wide dilation", function()
    local x, far = neap.randn { 1, 2, 5, 5 }, { padding = 2 ^ 16, dilation = 2 ^ 16 }
    local grad, _, y = neap.grad(x, function()
      local y = nn.conv2d(x, neap.ones { 1, 2, 3, 3 }, nil, far)
      return y:sum(), y
    end)
    H.close(x:sum(2, true), y)
    H.close(x:ones_like(), grad)
  end)

  it("takes one image without a batch", function()
    local x, w = neap.randn { 2, 5, 4 }, neap.randn { 3, 2, 2, 2 }
    H.close(nn.conv2d(x:unsqueeze(1), w)[1], nn.conv2d(x, w), 0)
  end)

  it("keeps an infinity within the windows that see it", function()
    local x = neap.zeros { 1, 2, 6, 6 }
    x:set(1, 1, 1, 1, math.huge)
    assert.equal(4 * 3, nn.conv2d(x, neap.ones { 3, 2, 3, 3 }, nil, { padding = 1 }):ne(0):sum():item())
  end)

  it("says what does not fit", function()
    local x, w = neap.ones { 1, 4, 5, 5 }, neap.ones { 2, 4, 3, 3 }
    H.raises(function() nn.conv2d(x, w, nil, { groups = 2 }) end, "2 channels in each group", "takes 4")
    H.raises(function() nn.conv2d(x, w, nil, { groups = 3 }) end, "'groups' must divide")
    H.raises(function() nn.conv2d(x, w, nil, { dilation = 3 }) end, "spans 7 rows")
    H.raises(function() nn.conv2d(x, w, nil, { stride = 0 }) end, "'stride' must be in 1..")
    H.raises(function() nn.conv2d(x, w, nil, { padding = 2 ^ 40 }) end, "'padding' must be in 0..1048576")
    H.raises(function() nn.conv2d(x, w, nil, { padding = { 1, 1, 1 } }) end, "{height, width}")
    H.raises(function() nn.conv2d(x, w, neap.ones { 3 }) end, "bias of shape {2}")
    H.raises(function() nn.conv2d(x:cast "float64", w) end, "float64 and float32")
  end)
end)

describe("pooling", function()
  for name, reference in pairs {
    max_pool2d = function(x, size, o)
      local seen = windows(x, size, o, -math.huge)
      return seen:gather(3, seen:argmax(3, true)):squeeze(3)
    end,
    avg_pool2d = function(x, size, o) return windows(x, size, o, 0):mean(3) end,
  } do
    it(name .. " agrees with its windows, for any geometry, layout and dtype", function()
      H.seed(2)
      for round = 1, H.rounds(100) do
        local size = pair { 1, 2, 2, 3, 3, 4, 7 }
        local o = {
          stride = H.pick { size, pair { 1, 2, 3, 5 } },
          padding = { math.random(0, math.floor(size[1] / 2)), math.random(0, math.floor(size[2] / 2)) },
        }
        local x = image(H.pick { 1, 3, 16, 21 }, size, o, H.pick { "float32", "float32", H.pick(FLOATS) })
        H.same_layer(
          { x },
          function(t) return nn[name](t * 2, size, o) * 2 end,
          function(t) return reference(t * 2, size, o) * 2 end,
          "round " .. round
        )
      end
    end)
  end

  it("gives a maximum's gradient to the first of equals, never to the padding, and passes NaN on", function()
    local x = neap.full({ 1, 2, 2 }, -math.huge)
    H.close({ 1, 0, 0, 0 }, (neap.grad(x, function() return nn.max_pool2d(x, 3, { padding = 1 }):sum() end)))
    H.close({ 0 / 0 }, nn.max_pool2d(neap.tensor { { { 0 / 0, 5 }, { 1, 2 } } }, 2))
  end)

  it("says what does not fit", function()
    H.raises(function() nn.max_pool2d(neap.ones { 1, 4, 4 }, 2, { padding = 2 }) end, "more than half")
    H.raises(function() nn.avg_pool2d(neap.ones { 1, 4, 4 }, { 1, 5 }) end, "spans 5 columns")
    H.raises(function() nn.max_pool2d(neap.ones { 4, 4 }, 2) end, "{n, channels, height, width}")
  end)
end)
