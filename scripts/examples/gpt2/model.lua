-- GPT-2 for inference, with a cache of keys and values. The tensors have the names that Hugging Face gives them.
local neap = require "neap"
local nn = neap.nn

---@class gpt2.Config  config.json, decoded
---@field n_layer integer
---@field n_head integer
---@field n_embd integer
---@field n_positions integer
---@field layer_norm_epsilon number

---@alias gpt2.Layer fun(x: neap.Tensor): neap.Tensor

---@class gpt2.Cache
---@field length integer  the positions that are filled
---@field [integer] neap.Tensor  for each block, {keys or values, heads, positions, head size}

---@class gpt2.Model
---@field private config gpt2.Config
---@field private wte neap.Tensor
---@field private wpe neap.Tensor
---@field private blocks table<string, gpt2.Layer>[]
---@field private ln_f gpt2.Layer
local Model = {}
Model.__index = Model

--- The matrices, which are nearly all the bytes, get `dtype`. All else, the cache included, is float32.
---@param config gpt2.Config
---@param tensors table<string, neap.Tensor>  model.safetensors, loaded
---@param dtype neap.Dtype
---@param bar neap.Progress?  counts the blocks
---@return gpt2.Model
function Model.new(config, tensors, dtype, bar)
  local function tensor(name)
    return tensors[name] or tensors["transformer." .. name] or error("model.safetensors has no " .. name, 0)
  end
  local function norm(name)
    local weight, bias = tensor(name .. ".weight"):cast "float32", tensor(name .. ".bias"):cast "float32"
    return function(x)
      return nn.layer_norm(x, weight, bias, config.layer_norm_epsilon)
    end
  end
  local function linear(name)
    -- The file has {inputs, outputs}. With a row for each output, each thread reads one unbroken run of memory.
    local weight = tensor(name .. ".weight"):transpose(1, 2):cast(dtype):contiguous()
    local bias = tensor(name .. ".bias"):cast(dtype)
    return function(x)
      return nn.linear(x:cast(dtype), weight, bias):cast "float32"
    end
  end

  local blocks = {}
  for i = 1, config.n_layer do
    local prefix = ("h.%d."):format(i - 1)
    blocks[i] = {
      ln_1 = norm(prefix .. "ln_1"),
      attention_in = linear(prefix .. "attn.c_attn"),
      attention_out = linear(prefix .. "attn.c_proj"),
      ln_2 = norm(prefix .. "ln_2"),
      mlp_in = linear(prefix .. "mlp.c_fc"),
      mlp_out = linear(prefix .. "mlp.c_proj"),
    }
    if bar then bar:step() end
  end
  local wte, wpe = tensor("wte.weight"):cast "float32", tensor("wpe.weight"):cast "float32"
  if dtype ~= "float32" then
    -- GPT-2's logits all lie near -100, where a half is too coarse to rank them. Moving the tokens' mean into the
    -- positions centres the logits, and changes neither the blocks' input nor any probability.
    local mean = wte:mean(1)
    wte, wpe = (wte - mean):cast(dtype), wpe + mean
  end
  return setmetatable({ config = config, wte = wte, wpe = wpe, blocks = blocks, ln_f = norm "ln_f" }, Model)
end

---@param positions integer  the most that it will hold
---@return gpt2.Cache
function Model:new_cache(positions)
  local heads, cache = self.config.n_head, { length = 0 }
  for i = 1, #self.blocks do
    local shape = { 2, heads, positions, self.config.n_embd / heads }
    cache[i] = neap.zeros(shape, { device = self.wte:device() })
  end
  return cache
end

--- Writes the new keys and values into `stored` from position `first`, and attends to a view of all so far.
---@param projected neap.Tensor  {tokens, 3 * n_embd}
---@param stored neap.Tensor
---@param first integer
---@return neap.Tensor  {tokens, n_embd}
local function attend(projected, stored, first)
  local count = #projected
  local last = first + count - 1
  local qkv = projected:reshape({ count, 3, stored:size(2), -1 }):permute { 2, 3, 1, 4 }
  stored:slice(3, first, last):copy_(qkv:slice(1, 2, 3))
  local seen = stored:slice(3, 1, last)
  local mask = count > 1 and neap.ones({ count, last }, { dtype = "bool", device = stored:device() }):tril(first - 1)
  return nn.attention(qkv[1], seen[1], seen[2], { mask = mask or nil }):transpose(1, 2):flatten(2)
end

--- Reads the tokens that follow those in the cache, and adds them to it.
---@param ids integer[]
---@param cache gpt2.Cache
---@return neap.Tensor logits  {vocabulary}, for the token after the last
function Model:forward(ids, cache)
  local first, last = cache.length + 1, cache.length + #ids
  local x = self.wte:index_select(1, ids) + self.wpe:slice(1, first, last)
  for i, block in ipairs(self.blocks) do
    x = x + block.attention_out(attend(block.attention_in(block.ln_1(x)), cache[i], first))
    x = x + block.mlp_out(block.mlp_in(block.ln_2(x)):gelu { approximate = "tanh" })
  end
  cache.length = last
  return nn.linear(self.ln_f(x[-1]):cast(self.wte:dtype()), self.wte)
end

return Model
