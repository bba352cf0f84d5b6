-- The examples that read a model, a text or images, on tiny ones that are made here.
local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

local folder

local function write(name, content) return H.write_file(folder .. "/" .. name, content) end

local function run(script, ...)
  local command = ("%s scripts/examples/%s.lua"):format(H.HOST, script)
  for _, argument in ipairs { ... } do
    command = command .. " " .. H.quote(tostring(argument))
  end
  return H.shell(command)
end

local function succeeds(...) return H.succeeds(run(...)) end

local function refuses(reason, ...)
  local output, code = run(...)
  assert.equal(1, code, output)
  assert.truthy(output:find(reason, 1, true), output)
end

local CONFIG = { n_layer = 2, n_head = 2, n_embd = 24, n_positions = 32, layer_norm_epsilon = 1e-5 }
-- Ġ is a space and Ċ a line end. "Ã ©" are the bytes of é, and "Â ²" those of ².
local MERGES =
  "#version: 0.2\nb c\na b\nbc d\nĠ Ġ\nĠ a\n' s\nÃ ©\na Ã©\nÂ ²\na Â²\n1 Â²\na 1\n! '\nĊ Ċ\n"

local function vocabulary_json()
  local spellings = {}
  for _, range in ipairs { { 33, 126 }, { 161, 172 }, { 174, 323 } } do
    for code = range[1], range[2] do
      spellings[#spellings + 1] = ("\\u%04x"):format(code)
    end
  end
  for left, right in MERGES:gmatch "\n(%S+) (%S+)" do
    spellings[#spellings + 1] = left .. right
  end
  spellings[#spellings + 1] = "<|endoftext|>"
  for id, spelling in ipairs(spellings) do
    spellings[id] = ('"%s": %d'):format(spelling, id - 1)
  end
  return "{" .. table.concat(spellings, ",") .. "}", #spellings
end

local function random_weights(tokens)
  local width = CONFIG.n_embd
  local weights = { ["wte.weight"] = neap.randn { tokens, width } * 0.3 + 0.2 }
  weights["wpe.weight"] = neap.randn { CONFIG.n_positions, width }
  local function add(name, shape)
    weights[name .. ".weight"] = neap.randn(shape) * 0.2 + (shape[2] and 0 or 1)
    weights[name .. ".bias"] = neap.randn { shape[#shape] } * 0.2
  end
  for i = 0, CONFIG.n_layer - 1 do
    add(("h.%d.ln_1"):format(i), { width })
    add(("h.%d.attn.c_attn"):format(i), { width, 3 * width })
    add(("h.%d.attn.c_proj"):format(i), { width, width })
    add(("h.%d.ln_2"):format(i), { width })
    add(("h.%d.mlp.c_fc"):format(i), { width, 4 * width })
    add(("h.%d.mlp.c_proj"):format(i), { 4 * width, width })
  end
  add("ln_f", { width })
  return weights
end

-- The logits at every position, head by head, with no cache.
local function full_pass(weights, ids)
  local function norm(x, name) return neap.nn.layer_norm(x, weights[name .. ".weight"], weights[name .. ".bias"]) end
  local function affine(x, name) return x:matmul(weights[name .. ".weight"]) + weights[name .. ".bias"] end
  local x = weights["wte.weight"]:index_select(1, ids) + weights["wpe.weight"]:slice(1, 1, #ids)
  for i = 0, CONFIG.n_layer - 1 do
    local block, heads = ("h.%d."):format(i), {}
    local pieces = affine(norm(x, block .. "ln_1"), block .. "attn.c_attn"):split(CONFIG.n_embd / CONFIG.n_head, 2)
    for h = 1, CONFIG.n_head do
      local key, value = pieces[CONFIG.n_head + h], pieces[2 * CONFIG.n_head + h]
      heads[h] = neap.nn.attention(pieces[h], key, value, { causal = true })
    end
    x = x + affine(neap.cat(heads, 2), block .. "attn.c_proj")
    local hidden = affine(norm(x, block .. "ln_2"), block .. "mlp.c_fc"):gelu { approximate = "tanh" }
    x = x + affine(hidden, block .. "mlp.c_proj")
  end
  return neap.nn.linear(norm(x, "ln_f"), weights["wte.weight"])
end

before_each(function() folder = H.new_folder() end)
after_each(function() H.shell("rm -r " .. H.quote(folder)) end)

describe("the GPT-2 example #cpu #ffi", function()
  local vocabulary, token_count = vocabulary_json()
  local Model, tokenizer, weights

  lazy_setup(function()
    Model = dofile "scripts/examples/gpt2/model.lua"
    tokenizer = dofile("scripts/examples/gpt2/tokenizer.lua").new(neap.io.decode_json(vocabulary), MERGES)
  end)

  before_each(function()
    H.seed(1)
    weights = random_weights(token_count)
    local config = '{"model_type": "gpt2"'
    for name, value in pairs(CONFIG) do
      config = ('%s, "%s": %g'):format(config, name, value)
    end
    write("config.json", config .. "}")
    write("vocab.json", vocabulary)
    write("merges.txt", MERGES)
    local prefixed = {}
    for name, tensor in pairs(weights) do
      prefixed["transformer." .. name] = tensor
    end
    neap.io.save(folder .. "/model.safetensors", prefixed)
  end)

  local function tokens_of(text)
    local tokens = {}
    for i, id in ipairs(tokenizer:encode(text)) do
      tokens[i] = tokenizer:decode { id }
    end
    return tokens
  end

  it("merges by rank, not from the left", function()
    assert.same({ "a", "bc" }, tokens_of "abc")
    assert.same({ "ab", "a", "bcd" }, tokens_of "ababcd")
  end)

  it("merges only within a word", function()
    assert.same({ "aé" }, tokens_of "aé")
    assert.same({ "a", "²", "a", "1²" }, tokens_of "a²a1²")
    assert.same({ "a", "'s", "!'", "s" }, tokens_of "a's!'s")
    assert.same({ "a", "  ", " a", "\n", "\n", "a", "\n\n" }, tokens_of "a   a\n\na\n\n")
    assert.same({ "a", "<|endoftext|>", " a" }, tokens_of "a<|endoftext|> a")
  end)

  it("decodes what it encoded, and refuses what is not UTF-8", function()
    for _, text in ipairs { "", "\0\t\r\n \127", "Grüße, 世界! ٣½ 👩‍👧\194\160\194\173 " } do
      assert.equal(text, tokenizer:decode(tokenizer:encode(text)))
    end
    H.raises(function() tokenizer:encode "caf\233" end, "not UTF-8")
  end)

  for dtype, tolerance in pairs { float32 = 1e-5, float16 = 5e-3, bfloat16 = 4e-2 } do
    it("gives from its cache what a full pass gives, in " .. dtype, function()
      local ids = neap.randint(1, token_count, { CONFIG.n_positions }):totable()
      local model, expected = Model.new(CONFIG, weights, dtype), full_pass(weights, ids):log_softmax(2)
      local cache = model:new_cache(#ids)
      for _, count in ipairs { 5, 1, 1, 2, 22, 1 } do
        local logits = model:forward({ unpack(ids, cache.length + 1, cache.length + count) }, cache)
        H.close(expected[cache.length], logits:cast("float32"):log_softmax(1), tolerance)
      end
    end)
  end

  local function continued(...)
    return succeeds("gpt2/main", folder, "abc", "--tokens", 20, ...):match "\n(abc.*)\nread "
  end

  it("writes the likeliest tokens, or draws them from a seed", function()
    local ids = tokenizer:encode "abc"
    for _ = 1, 20 do
      ids[#ids + 1] = full_pass(weights, ids)[-1]:argmax():item()
    end
    assert.equal(tokenizer:decode(ids), continued())
    assert.equal(tokenizer:decode(ids), continued("--temperature", 5, "--top-k", 1))
    local drawn = continued("--temperature", 5, "--seed", 1)
    assert.equal(drawn, continued("--temperature", 5, "--seed", 1))
    assert.not_equal(drawn, continued("--temperature", 5, "--seed", 2))
  end)

  it("says what is wrong with its arguments", function()
    refuses("Usage:", "gpt2/main", folder)
    refuses("cannot use --tokens 0", "gpt2/main", folder, "a", "--tokens", 0)
    refuses("30 tokens and 3 new ones exceed the model's 32", "gpt2/main", folder, ("x"):rep(30), "--tokens", 3)
    refuses("absent/config.json: No such file", "gpt2/main", folder .. "/absent", "a")
    os.remove(folder .. "/model.safetensors")
    refuses("model.safetensors: No such file", "gpt2/main", folder, "a", "--tokens", 3)
  end)
end)

describe("the character transformer #cpu", function()
  local TEXT = ("añ€b🙂 "):rep(120)

  it("learns a text, and goes on from its checkpoint #unsanitized", function()
    local text, checkpoint = write("text", TEXT), folder .. "/checkpoint"
    local first = succeeds("char_transformer", text, 10, checkpoint)
    assert.matches("720 characters of 6 kinds", first)
    assert.is_true(tonumber(first:match "validation loss: (%S+)") < 0.1, first)
    assert.truthy(first:find(("añ€b🙂 "):rep(3), 1, true), first)

    local again = succeeds("char_transformer", text, 10, checkpoint)
    assert.equal(first:match "loss, every.*", (assert(again:match "loss, every.*")))
    assert.matches("after step 10\n.* 2/2 ", succeeds("char_transformer", text, 12, checkpoint))
    refuses("the characters differ", "char_transformer", write("other", (TEXT:gsub("a", "z"))), 12, checkpoint)
  end)

  it("says what is wrong with its arguments", function()
    refuses("Usage:", "char_transformer")
    refuses("Usage:", "char_transformer", write("text", TEXT), "many")
    refuses("absent: No such file", "char_transformer", folder .. "/absent")
    refuses("is not a file", "char_transformer", folder)
    refuses("it has 5 characters, and 650 are needed", "char_transformer", write("short", "héllo"))
    refuses("not UTF-8, at character 4", "char_transformer", write("latin", "caf\233 " .. TEXT))
  end)
end)

describe("the Fashion-MNIST example #cpu", function()
  for _, script in ipairs { "fashion_mnist", "fashion_cnn" } do
    it(script .. " learns from a folder, and says if the files are missing #unsanitized", function()
      refuses("dataset-fashion-mnist", script, folder)
      require "spec.support.fashion_files"(folder)
      assert.matches("test accuracy: 1.0000", succeeds(script, folder))
    end)
  end
end)
