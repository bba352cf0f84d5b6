local H = require "spec.support.helpers"
local neap = require "neap"

-- Small whole numbers, so that every order of summing gives the same.
local function product(a, b, bias)
  local x, y, result = a:totable(), b:totable(), {}
  for i = 1, a:size(1) do
    for j = 1, b:size(2) do
      local sum, row = bias and bias[j] or 0, x[i]
      for k = 1, #row do
        sum = sum + row[k] * y[k][j]
      end
      result[#result + 1] = sum
    end
  end
  return result
end

local function matrix(rows, cols, dtype)
  local transposed = math.random(2) == 1
  local step = H.pick { 1, 1, 1, 2 }
  local t = neap.randint(-2, 2, transposed and { cols, step * rows } or { rows, step * cols }, { dtype = dtype })
  t = t:slice(2, 1, -1, step)
  return transposed and t:transpose(1, 2) or t
end

describe("matmul and linear", function()
  it("are exact where a deep sum goes in parts", function()
    for _, depth in ipairs { 769, 3075 } do
      local a, b = neap.randint(-2, 2, { depth, 5 }):cast("float32"):transpose(1, 2), matrix(depth, 18, "float32")
      H.close(product(a, b), a:matmul(b), 0)
    end
  end)

  it("are exact around the edges of tiles and blocks, in any dtype and layout", function()
    H.seed(9)
    local sizes = { 1, 1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 13, 16, 17, 25, 31, 32, 33, 49 }
    for _ = 1, 250 do
      local size = { H.pick(sizes), H.pick(sizes), H.pick(sizes) }
      if math.random(3) == 1 then size[math.random(3)] = H.pick { 255, 257, 530, 1100 } end
      local dtype = H.pick { "float32", "float32", "float64", "float16", "bfloat16", "int16", "int32", "int64" }
      local a, b, bias = matrix(size[1], size[2], dtype), matrix(size[2], size[3], dtype), matrix(1, size[3], dtype)[1]
      local tolerance, context = dtype == "bfloat16" and 0.01 or 0, dtype .. " " .. table.concat(size, "x")
      H.close(product(a, b), a:matmul(b), tolerance, context)
      H.close(product(a, b, bias:totable()), neap.nn.linear(a, b:transpose(1, 2), bias), tolerance, context)
    end
  end)

  it("are exact when every dimension spans several blocks", function()
    H.seed(10)
    for _ = 1, 3 do
      local a, b = matrix(140, 530, "float32"), matrix(530, 531, "float32")
      local probe = neap.randint(-2, 2, { 531, 1 }, { dtype = "float32" })
      H.close(product(a, neap.tensor(product(b, probe)):unsqueeze(2)), neap.tensor(product(a:matmul(b), probe)), 0)
    end
  end)

  it("broadcast batches and take vectors", function()
    H.seed(11)
    local a, b = H.random({ 2, 1, 5, 7 }, "int32"), H.random({ 3, 7, 4 }, "int32")
    local result = a:matmul(b)
    assert.same({ 2, 3, 5, 4 }, result:shape())
    H.each({ 2, 3 }, function(p) H.close(product(a[p[1]][1], b[p[2]]), result[p[1]][p[2]]) end)
    H.close(result:select(2, 2):unsqueeze(2), a:matmul(b[2]))
    H.close(result[1]:select(2, 3), a[1][1][3]:matmul(b))
    H.close(result:select(2, 1):select(3, 4), a:squeeze(2):matmul(b[1]:select(2, 4)))
    assert.equal(result:get(1, 1, 1, 1), a[1][1][1]:matmul(b[1]:select(2, 1)):item())
  end)

  it("give zeros, or the bias, for an empty inner dimension", function()
    H.close({ 0, 0 }, neap.ones({ 1, 0 }):matmul(neap.ones { 0, 2 }))
    H.close({ 3, 4 }, neap.nn.linear(neap.ones { 1, 0 }, neap.ones { 2, 0 }, neap.tensor { 3, 4 }))
  end)

  it("name the shapes or dtypes that do not suit", function()
    local t = neap.ones { 2, 3 }
    H.raises(function() t:matmul(t) end, "matmul: shapes {2, 3} and {2, 3}")
    H.raises(function() t:matmul(t[1]:cast "float64") end, "float32 and float64")
    H.raises(function() neap.ones({ 2, 1, 1 }):matmul(neap.ones { 3, 1, 1 }) end, "batch dimensions")
    H.raises(function() neap.nn.linear(t, t, t[1]) end, "linear: ", "bias of shape {2}, got {3}")
  end)
end)
