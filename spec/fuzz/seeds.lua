-- Usage: seeds.lua FORMAT FOLDER. Writes a format's first inputs to FOLDER/corpus, and its words to FOLDER/dictionary.
local models = require "spec.support.models"
local neap = require "neap"

local DTYPES = { "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64" }
local SHAPES = { {}, { 3 }, { 2, 3 }, { 0, 2 }, { 1, 2, 1, 1, 1, 1, 2, 1 } }

local function sample(shape, dtype) return neap.randint(0, 3, shape):cast(dtype) end

local seeds, words = {}, {}

words.safetensors = [["__metadata__":{}, "dtype": "shape":[] "data_offsets":[0,0] "BF16" "F8_E4M3" "U16" \u0000 \ud800]]
function seeds.safetensors(add)
  add(neap.io.encode {})
  for i, dtype in ipairs(DTYPES) do
    add(neap.io.encode({ a = sample(SHAPES[i % #SHAPES + 1], dtype), b = sample({ 2 }, dtype) }, { note = "größe" }))
  end
end

words.npy = [['descr': 'fortran_order': 'shape': True False '>f8' '|b1' '<U3' '|O' (), 1L,]]
function seeds.npy(add)
  for i, dtype in ipairs(DTYPES) do
    local bytes = neap.io.encode_npy(sample(SHAPES[i % #SHAPES + 1], dtype == "bfloat16" and "float32" or dtype))
    add(bytes)
    add((bytes:gsub("False", "True "):gsub("'<", "'>")))
  end
end

words.idx = "\31\139\8 \0\0\0\0 \0\0\0\1 \255\255\255\255"
function seeds.idx(add)
  for code, size in pairs { [8] = 1, [9] = 1, [11] = 2, [12] = 4, [13] = 4, [14] = 8 } do
    local bytes = "\0\0" .. string.char(code) .. "\2\0\0\0\2\0\0\0\3" .. ("\1"):rep(6 * size)
    add(bytes)
    assert(os.execute("gzip -n " .. add(bytes)))
  end
end

words.csv = 'sep=; \239\187\191 "" NA #N/A NaN null true false inf -inf 1e308 1,234 1.234,5 2019,2020 \194\160 \0\0\0'
function seeds.csv(add)
  local DEFAULT_OPTIONS = ("\0"):rep(12)
  for _, text in ipairs {
    "a,b\n1,2\n3.5,-4e2\n",
    "\239\187\191sep=;\r\na;b\r\n1,5;NA\r\n1.234,5;true\r\n",
    'A title\n\n"a b"\t"b""\n"\n1\t\n\t\n',
    "  1   2\n  3  inf\n",
    ",a,b,\n0,1,2,\n1,9223372036854775807,0.1,\n",
    "1\n\n2\r",
    ("1|2|3\n"):rep(60),
  } do
    add(DEFAULT_OPTIONS .. text)
  end
end

words.list = "\255\255\255\127\0\0\0\0 \255\255\255\255\255\255\255\255 \1\0\0\0\0\0\0\0 \255\255\1\0\0\0\0\0\0\0"
function seeds.list(add)
  for i, dtype in ipairs(DTYPES) do
    local shape = SHAPES[i % #SHAPES + 1]
    local list = neap.list { dtype = dtype, size = 2, element_shape = i % 2 == 0 and shape or nil }
    add(list:push(sample(shape, dtype)):push(sample(shape, dtype)):encode())
    add(neap.list { dtype = "list", size = 1 }:push(list):push(list):encode())
  end
end

words.forest = [[NaN Infinity true "best_score":"1", "best_iteration":"0", "num_parallel_tree":"2", "split_type":[0],
  "size_leaf_vector":"1", binary:logitraw binary:hinge multi:softmax reg:gamma reg:logistic gblinear]]
function seeds.forest(add)
  local x = neap.randn { 40, 2 }
  local function trained(y, objective, depth)
    return neap.boost.train(x, y, { objective = objective, rounds = 1, max_depth = depth, progress = false }):encode()
  end
  add(trained(neap.range(1, 40):exp(), "regression", 8))
  add(trained(x:select(2, 1):gt(0), "binary", 1))
  add(trained(neap.randint(1, 3, { 40 }), "multiclass", 1))
  local two = { trees = models.repeated(models.tree(), 2), outputs = "0, 0" }
  add(models.text(two))
  two.attributes, two.rounds = '"best_score": "1", "best_iteration": "0"', ', "iteration_indptr": [0, 1, 2]'
  add(models.text(two))
  add(models.text { drop_weights = "0.5", objective = "count:poisson" })
  add(models.text { version = "1, 2, 0", objective = "binary:logitraw" })
  add(models.CLASSIFIER)
end

local function write(path, bytes)
  local file = assert(io.open(path, "wb"))
  assert(file:write(bytes))
  assert(file:close())
  return path
end

local format, folder = ...
local count = 0
seeds[format](function(bytes)
  count = count + 1
  return write(("%s/corpus/seed-%d"):format(folder, count), bytes)
end)

local lines = {}
for word in words[format]:gmatch "%S+" do
  lines[#lines + 1] = '"' .. word:gsub(".", function(byte) return ("\\x%02x"):format(byte:byte()) end) .. '"\n'
end
write(folder .. "/dictionary", table.concat(lines))
