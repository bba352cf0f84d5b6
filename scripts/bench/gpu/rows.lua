-- The rows of the GPU benchmark, and their inputs, which are made on the CPU. Positions count from 1.
local neap = require "neap"

---@class bench.Row
---@field title string
---@field kind string  names the work in works.lua and in torch_peer.py
---@field inputs fun(): neap.Tensor[]
---@field dtype? string  to which the float inputs are cast
---@field bytes? number  the fewest that must be read and written; the target is then a share of the copy bandwidth
---@field flops? number
---@field target? number  PyTorch's time over neap's
---@field compiles? boolean  PyTorch uses torch.compile with CUDA graphs

local INT64, WIDTHS = { dtype = "int64" }, { float32 = 4, float16 = 2 }

---@param ... integer[]
---@return fun(): neap.Tensor[]
local function normal(...)
  local shapes = { ... }
  return function()
    local inputs = {}
    for i, shape in ipairs(shapes) do
      inputs[i] = neap.randn(shape)
    end
    return inputs
  end
end

---@param rows integer
---@param entries integer
---@param empty number  the share of rows with no entry
---@return neap.Tensor  the row of each entry, in order
local function sparse_rows(rows, entries, empty)
  local used = neap.rand({ rows }):ge(empty):nonzero():flatten()
  return (neap.cat({ used, used:index_select(1, neap.randint(1, #used, { entries - #used })) }):sort())
end

---@type bench.Row[]
local all

-- Shrinks a size for the emulator.
---@type fun(size: integer): integer
local fit

---@param title string
---@param kind string
---@param passes integer  over a matrix of this size
---@param sizes integer[][]
---@param inputs fun(r: integer, c: integer): fun(): neap.Tensor[]
---@param dtype? string
local function add_streaming(title, kind, passes, sizes, inputs, dtype)
  for _, size in ipairs(sizes) do
    local r, c = fit(size[1]), fit(size[2])
    local bytes = passes * r * c * WIDTHS[dtype or "float32"]
    all[#all + 1] =
      { title = ("%s, %dx%d"):format(title, r, c), kind = kind, inputs = inputs(r, c), dtype = dtype, bytes = bytes }
  end
end

local function one_matrix(r, c)
  return normal({ r, c })
end
local function two_matrices(r, c)
  return normal({ r, c }, { r, c })
end
local function matrix_and_row(r, c)
  return normal({ r, c }, { c })
end
local function matrix_and_rows(r, c)
  return normal({ r, c }, { c }, { c })
end

---@param shifts integer[]
---@param dims integer[]
local function rolled_by(shifts, dims)
  return function(r, c)
    return function()
      return { neap.randn { r, c }, neap.tensor(shifts, INT64), neap.tensor(dims, INT64) }
    end
  end
end

-- Matrices of 2^26 floats, or nearly, are several times as large as an L2 cache of 60 MB.
local function add_bandwidth_rows()
  local square, odd, large, tall = { 4096, 4096 }, { 9001, 7001 }, { 8192, 8192 }, { 65536, 1024 }
  local wide = { { 4096, 1024 }, { 60001, 1111 }, tall }
  add_streaming("copy", "copy", 2, { large }, one_matrix)
  add_streaming("a + b", "add", 3, { square, large }, two_matrices)
  add_streaming("a + b, float16", "add", 3, { large }, two_matrices, "float16")
  add_streaming("a + row", "add", 2, { odd, large }, matrix_and_row)
  add_streaming("tanh", "tanh", 2, { large }, one_matrix)
  add_streaming("sum, first dimension", "sum_first", 1, { square, odd, large }, one_matrix)
  add_streaming("sum, last dimension", "sum_last", 1, { square, odd, large }, one_matrix)
  add_streaming("softmax", "softmax", 2, wide, one_matrix)
  add_streaming("layer norm", "layer_norm", 2, wide, matrix_and_rows)
  add_streaming("roll, both dimensions", "roll", 2, { square, odd, large }, rolled_by({ 1000, -77 }, { 1, 2 }))
  add_streaming("roll, last dimension", "roll", 2, { { 1e6, 4 }, { 16e6, 4 } }, rolled_by({ 1 }, { 2 }))
  add_streaming("parallel concat", "concat", 2, { { 256, 65536 }, { 333, 180001 }, { 256, 262144 } }, one_matrix)
end

---@param rows integer
---@param entries integer
---@param empty number
local function add_sparse(rows, entries, empty)
  local function ordered()
    local indices = neap.stack({ sparse_rows(rows, entries, empty), neap.randint(1, 1000, { entries }) }, 2)
    return { indices, neap.randn { entries }, neap.tensor({ rows, 1000 }, INT64) }
  end
  local function shuffled()
    local inputs = ordered()
    inputs[1] = inputs[1]:index_select(1, neap.randperm(entries))
    return inputs
  end
  local function gradient()
    local indices, values, shape = unpack(ordered())
    local _, filled, _, map = neap.sparse_fill_empty_rows(indices, values, shape, 0)
    -- Whole numbers, which every contestant sums exactly.
    return { map, neap.randint(-9, 9, { #filled }):cast "float32" }
  end
  local sizes = (", %d rows, %d entries"):format(rows, entries)
  all[#all + 1] = { title = "sparse fill, ordered" .. sizes, kind = "fill", inputs = ordered, target = 2 }
  all[#all + 1] = { title = "sparse fill, shuffled" .. sizes, kind = "fill", inputs = shuffled, target = 2 }
  all[#all + 1] = { title = "sparse fill's gradient" .. sizes, kind = "fill_grad", inputs = gradient, target = 2 }
end

---@param rows integer
---@param partitions integer
---@param features integer
---@param scattered? boolean
local function add_accumulate(rows, partitions, features, scattered)
  local function inputs()
    local ids = neap.randint(0, features - 1, { rows })
    -- Multiplying by an odd number wraps, and keeps distinct ids distinct.
    if scattered then ids = ids * 2654435761 * 2654435761 end
    local own_partitions = neap.randint(0, partitions - 1, { rows }):cast "int32"
    return { own_partitions, neap.stack({ ids, neap.zeros_like(ids) }, 2), neap.randn { rows }, neap.randn { rows } }
  end
  local title = ("accumulate %d rows and flush, %d keys"):format(rows, partitions * features)
  all[#all + 1] = { title = title .. (scattered and ", 64-bit ids" or ""), kind = "accumulate", inputs = inputs }
  all[#all].target = 2
end

---@param m integer
---@param k integer
---@param n integer
---@param dtype string
local function add_matmul(m, k, n, dtype)
  m, k, n = fit(m), fit(k), fit(n)
  local title, inputs = ("matmul, %s, %dx%dx%d"):format(dtype, m, k, n), normal({ m, k }, { k, n })
  all[#all + 1] = { title = title, kind = "matmul", inputs = inputs, dtype = dtype, flops = 2 * m * k * n }
end

---A model's inputs are a batch, its labels, and a weight of each shape with its bias.
---@param inputs neap.Tensor[]  those that come before the layers
---@param shapes integer[][]
---@return neap.Tensor[]
local function with_layers(inputs, shapes)
  for _, shape in ipairs(shapes) do
    local weight = neap.randn(shape)
    inputs[#inputs + 1] = weight / math.sqrt(#shape > 1 and weight[1]:numel() or #weight)
    inputs[#inputs + 1] = neap.randn { #weight } / math.sqrt(#weight)
  end
  return inputs
end

---@param how "eager"|"compiled"
---@param batch integer
---@param sizes integer[]
local function add_mlp(how, batch, sizes)
  local function inputs()
    local shapes = {}
    for i = 2, #sizes do
      shapes[i - 1] = { sizes[i], sizes[i - 1] }
    end
    return with_layers({ neap.randn { batch, sizes[1] }, neap.randint(1, sizes[#sizes], { batch }) }, shapes)
  end
  local title, is_eager = ("%s Adam step %s, batch %d"):format(how, table.concat(sizes, "-"), batch), how == "eager"
  all[#all + 1] =
    { title = title, kind = is_eager and "adam" or "compiled_adam", inputs = inputs, target = is_eager and 1.5 or 2 }
end

---@param batch integer
---@param side integer
---@param channels integer[]  of the images, and after each convolution
local function add_cnn(batch, side, channels)
  local function inputs()
    local a, b, c = unpack(channels)
    local shapes = { { b, a, 3, 3 }, { c, b, 3, 3 }, { 10, c * math.floor(side / 4) ^ 2 } }
    return with_layers({ neap.randn { batch, a, side, side }, neap.randint(1, 10, { batch }) }, shapes)
  end
  local title = ("compiled Adam step, CNN %s, %dx%d, batch %d"):format(table.concat(channels, "-"), side, side, batch)
  all[#all + 1] = { title = title, kind = "cnn", inputs = inputs, target = 2 }
end

---@param batch integer
---@param tokens integer
---@param head integer  the size of each of the four
local function add_transformer(batch, tokens, head)
  local width, symbols = 4 * head, 65
  local function inputs()
    local block =
      { { width }, { 3 * width, width }, { width, width }, { width }, { 4 * width, width }, { width, 4 * width } }
    local first = { neap.randint(1, symbols, { batch, tokens }), neap.randint(1, symbols, { batch * tokens }) }
    first[3], first[4] = neap.randn { symbols, width }, neap.randn { tokens, width }
    return with_layers(with_layers(with_layers(first, block), block), { { width }, { symbols, width } })
  end
  local title = ("compiled Adam step, transformer of width %d, %d tokens, batch %d"):format(width, tokens, batch)
  all[#all + 1] = { title = title, kind = "transformer", inputs = inputs, target = 2 }
end

-- They come last, since PyTorch takes many seconds to compile each.
local function add_compiler_rows()
  for _, row in ipairs { unpack(all) } do
    if row.title:find "^compiled" then
      local title = row.title .. ", beside torch.compile"
      all[#all + 1] = { title = title, kind = row.kind, inputs = row.inputs, target = 1, compiles = true }
    end
  end
end

---@param tiny boolean
---@return bench.Row[]  the first measures the copy bandwidth
return function(tiny)
  all = {}
  fit = function(size)
    return tiny and math.min(size, math.ceil(size ^ 0.4) + 3) or size
  end
  add_bandwidth_rows()
  all[#all + 1] = { title = "a + b, 4 elements", kind = "add", inputs = normal({ 4 }, { 4 }) }
  add_mlp("eager", fit(64), { fit(784), fit(256), 10 })
  add_mlp("eager", fit(50), { fit(700), fit(300), 13 })
  add_mlp("compiled", fit(64), { fit(784), fit(256), 10 })
  add_mlp("compiled", fit(32), { fit(32), fit(64), fit(64), 4 })
  add_cnn(fit(64), fit(28), { 1, fit(32), fit(64) })
  add_cnn(fit(50), fit(34), { 3, fit(40), fit(72) })
  add_transformer(fit(16), fit(64), fit(32))
  add_transformer(fit(11), fit(100), fit(40))
  add_sparse(fit(1000000), fit(4000000), 0.3)
  add_sparse(fit(1300001), fit(3100003), 0.2)
  for _, keys in ipairs { { 64, 256 }, { 100, 10000 } } do
    add_accumulate(fit(4000000), fit(keys[1]), fit(keys[2]))
    add_accumulate(fit(4000000), fit(keys[1]), fit(keys[2]), true)
  end
  add_matmul(512, 512, 512, "float32")
  add_matmul(2048, 2048, 2048, "float32")
  add_matmul(1500, 2200, 1900, "float32")
  add_matmul(4096, 4096, 4096, "float16")
  add_matmul(4096, 4096, 4096, "bfloat16")
  if not tiny then add_compiler_rows() end
  return all
end
