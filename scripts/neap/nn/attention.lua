-- nn.MultiheadAttention.
local Linear = require("neap.nn.linear").Linear
local Module = require "neap.nn.module"
local check = require "neap.check"
local ops = require "neap.ops"
local weights = require "neap.nn.weights"

local tensor, functions = ops.tensor, ops.nn
local NAME = "MultiheadAttention"

local MultiheadAttention = Module:extend(NAME)

--- Glorot's initial values.
---@param rows integer
---@param columns integer
---@param place neap.MakeOptions
---@return neap.Tensor
local function projection(rows, columns, place)
  return weights.uniform({ rows, columns }, math.sqrt(6 / (rows + columns)), place)
end

---@class neap.MultiheadAttentionOptions: neap.PlaceOptions
---@field dropout number?
---@field bias boolean?
---@field kdim integer?
---@field vdim integer?
---@field batch_first boolean?

---@param size integer  of a query and of a result
---@param heads integer
---@param options neap.MultiheadAttentionOptions?
function MultiheadAttention:init(size, heads, options)
  check.count(size, 1, NAME, "'size'")
  check.count(heads, 1, NAME, "'heads'")
  if size % heads ~= 0 then check.fail("%s: %d heads do not divide the size, %d", NAME, heads, size) end
  local defaults = { dropout = 0, bias = true, kdim = size, vdim = size, batch_first = false }
  local settings, place = weights.options(options, defaults, NAME)
  check.between(settings.dropout, 0, 1, NAME, "'dropout'")
  check.count(settings.kdim, 1, NAME, "'kdim'")
  check.count(settings.vdim, 1, NAME, "'vdim'")
  self.embed_dim, self.num_heads, self.kdim, self.vdim = size, heads, settings.kdim, settings.vdim
  self.dropout, self.batch_first = settings.dropout, settings.batch_first
  if self.kdim == size and self.vdim == size then
    self.in_proj_weight = projection(3 * size, size, place)
  else
    self.q_proj_weight = projection(size, size, place)
    self.k_proj_weight = projection(size, self.kdim, place)
    self.v_proj_weight = projection(size, self.vdim, place)
  end
  self.out_proj = Linear(size, size, { bias = settings.bias, dtype = place.dtype, device = place.device })
  if settings.bias then
    self.in_proj_bias = tensor.zeros({ 3 * size }, place)
    self.out_proj.bias:fill_(0)
  end
end

--- The shape of a sequence in this module's layout. Without `batch` it is unbatched.
---@param batch integer|string?
---@param length integer|string
---@param size integer
---@return (integer|string)[]
function MultiheadAttention:layout(batch, length, size)
  if not batch then return { length, size } end
  return self.batch_first and { batch, length, size } or { length, batch, size }
end

---@param query any
---@param key any
---@param value any
function MultiheadAttention:check_inputs(query, key, value)
  local size = self.embed_dim
  check.shape(query, NAME, "'query'", self:layout("n", "length", size), self:layout(nil, "length", size))
  local batch = query:ndim() == 3 and query:size(self.batch_first and 1 or 2) or nil
  check.shape(key, NAME, "'key'", self:layout(batch, "length", self.kdim))
  check.shape(value, NAME, "'value'", self:layout(batch, key:size(batch and self.batch_first and 2 or 1), self.vdim))
end

---@param packed neap.Tensor?  for queries, keys and values in turn
---@param dim integer
---@param i integer
---@return neap.Tensor?
local function third(packed, dim, i)
  local size = packed and packed:size(dim) / 3
  return packed and packed:slice(dim, (i - 1) * size + 1, i * size)
end

--- Views a sequence as {n, heads, length, size / heads}.
---@param x neap.Tensor
---@return neap.Tensor
function MultiheadAttention:split_heads(x)
  local heads, size = self.num_heads, self.embed_dim / self.num_heads
  if x:ndim() == 2 then return x:reshape({ 1, #x, heads, size }):transpose(2, 3) end
  return x:reshape({ #x, x:size(2), heads, size }):permute(self.batch_first and { 1, 3, 2, 4 } or { 2, 3, 1, 4 })
end

---@param query neap.Tensor
---@param key neap.Tensor
---@param value neap.Tensor
---@return neap.Tensor q, neap.Tensor k, neap.Tensor v
function MultiheadAttention:project(query, key, value)
  local packed, bias = self.in_proj_weight, self.in_proj_bias
  local all_at_once = packed and query == key and key == value and functions.linear(query, packed, bias)
  local separate, parts = { self.q_proj_weight, self.k_proj_weight, self.v_proj_weight }, {}
  for i, x in ipairs { query, key, value } do
    local projected = all_at_once and third(all_at_once, -1, i)
      or functions.linear(x, separate[i] or third(packed, 1, i), third(bias, 1, i))
    parts[i] = self:split_heads(projected)
  end
  return parts[1], parts[2], parts[3]
end

--- What a mask adds to the scores. In a bool mask true means hidden, the opposite of what the op takes.
---@param mask any
---@param what string
---@param dtype neap.Dtype
---@param ... integer[]  the shapes that it may have
---@return neap.Tensor
local function as_addend(mask, what, dtype, ...)
  check.shape(mask, NAME, what, ...)
  if mask:dtype() == "bool" then return tensor.where(mask, -math.huge, 0):cast(dtype) end
  if not mask:dtype():find "float" then check.fail("%s: %s must be bool or float, got %s", NAME, what, mask:dtype()) end
  return mask:cast(dtype)
end

--- The sum of the masks, which broadcasts to the scores, or nil.
---@param settings table
---@param q neap.Tensor
---@param k neap.Tensor
---@param batched boolean
---@return neap.Tensor?
local function merge_masks(settings, q, k, batched)
  local n, heads, queries, keys = #q, q:size(2), q:size(3), k:size(3)
  local pairwise, padding = settings.attn_mask, settings.key_padding_mask
  if pairwise ~= nil then
    pairwise = as_addend(pairwise, "'attn_mask'", q:dtype(), { queries, keys }, { n * heads, queries, keys })
    if pairwise:ndim() == 3 then pairwise = pairwise:reshape { n, heads, queries, keys } end
  end
  if padding ~= nil then
    padding = as_addend(padding, "'key_padding_mask'", q:dtype(), batched and { n, keys } or { keys })
    padding = padding:reshape { n, 1, 1, keys }
  end
  return pairwise and padding and pairwise + padding or pairwise or padding
end

--- The matrix that the op never stores. As there, a query that may see no key gets zeros.
---@param q neap.Tensor
---@param k neap.Tensor
---@param mask neap.Tensor?
---@param causal boolean
---@return neap.Tensor  shape {n, heads, queries, keys}
local function attention_weights(q, k, mask, causal)
  local scores = (q * q:size(4) ^ -0.5):matmul(k:transpose(3, 4))
  if causal then
    local visible = tensor.ones({ q:size(3), k:size(3) }, { dtype = "bool", device = q:device() }):tril()
    scores = tensor.where(visible, scores, -math.huge)
  end
  if not mask or k:size(3) == 0 then return scores:softmax(4) end
  scores = scores + mask
  local sees_nothing = scores:detach():max(4, true):eq(-math.huge)
  return tensor.where(sees_nothing, 0, tensor.where(sees_nothing, 0, scores):softmax(4))
end

---@class neap.AttendOptions
---@field attn_mask neap.Tensor?  {queries, keys} or {n * heads, queries, keys}
---@field key_padding_mask neap.Tensor?  {n, keys}
---@field is_causal boolean?
---@field need_weights boolean?
---@field average_attn_weights boolean?

local ATTEND_DEFAULTS = {
  attn_mask = check.UNSET,
  key_padding_mask = check.UNSET,
  is_causal = false,
  need_weights = false,
  average_attn_weights = true,
}

---@param query neap.Tensor
---@param key neap.Tensor
---@param value neap.Tensor
---@param options neap.AttendOptions?
---@return neap.Tensor output, neap.Tensor? weights
function MultiheadAttention:forward(query, key, value, options)
  local settings = check.options(options, ATTEND_DEFAULTS, NAME)
  self:check_inputs(query, key, value)
  local batched, drops = query:ndim() == 3, self.training and self.dropout > 0
  local q, k, v = self:project(query, key, value)
  local mask = merge_masks(settings, q, k, batched)
  local mixed, shares
  if drops or settings.need_weights then
    shares = attention_weights(q, k, mask, settings.is_causal)
    if drops then shares = functions.dropout(shares, self.dropout) end
    mixed = shares:matmul(v)
  else
    mixed = functions.attention(q, k, v, { causal = settings.is_causal, mask = mask })
  end
  local joined = mixed:permute(self.batch_first and { 1, 3, 2, 4 } or { 3, 1, 2, 4 }):reshape(query:shape())
  local output = self.out_proj(joined)
  if not settings.need_weights then return output end
  if settings.average_attn_weights then shares = shares:mean(2) end
  return output, batched and shares or shares:squeeze(1)
end

---@return string
function MultiheadAttention:describe()
  return ("%s(%d, %d)"):format(NAME, self.embed_dim, self.num_heads)
end

return { MultiheadAttention = MultiheadAttention }
