-- nn.TransformerEncoderLayer: self-attention and then a small MLP, each added to its own input.
local Dropout = require("neap.nn.activation").Dropout
local LayerNorm = require("neap.nn.norm").LayerNorm
local Linear = require("neap.nn.linear").Linear
local Module = require "neap.nn.module"
local MultiheadAttention = require("neap.nn.attention").MultiheadAttention
local check = require "neap.check"
local tensor = require("neap.ops").tensor
local weights = require "neap.nn.weights"

local NAME = "TransformerEncoderLayer"

local Layer = Module:extend(NAME)

---@class neap.TransformerEncoderLayerOptions: neap.PlaceOptions
---@field dim_feedforward integer?
---@field dropout number?
---@field activation "relu"|"gelu"|function|neap.Module?
---@field layer_norm_eps number?
---@field batch_first boolean?
---@field norm_first boolean?
---@field bias boolean?

---@param size integer
---@param heads integer
---@param options neap.TransformerEncoderLayerOptions?
function Layer:init(size, heads, options)
  local settings, place = weights.options(options, {
    dim_feedforward = 2048,
    dropout = 0.1,
    activation = check.UNSET,
    layer_norm_eps = 1e-5,
    batch_first = false,
    norm_first = false,
    bias = true,
  }, NAME)
  local inner, activation = settings.dim_feedforward, settings.activation or "relu"
  check.count(inner, 1, NAME, "'dim_feedforward'")
  check.between(settings.layer_norm_eps, 0, math.huge, NAME, "'layer_norm_eps'")
  if type(activation) == "string" then
    check.choice(activation, { "relu", "gelu" }, NAME, "'activation'")
    activation = tensor[activation]
  end
  check.callable(activation, NAME, "'activation'")
  local function part(own)
    own.bias, own.dtype, own.device = settings.bias, place.dtype, place.device
    return own
  end
  self.activation, self.norm_first = activation, settings.norm_first
  self.self_attn =
    MultiheadAttention(size, heads, part { dropout = settings.dropout, batch_first = settings.batch_first })
  self.linear1, self.linear2 = Linear(size, inner, part {}), Linear(inner, size, part {})
  self.norm1 = LayerNorm(size, part { eps = settings.layer_norm_eps })
  self.norm2 = LayerNorm(size, part { eps = settings.layer_norm_eps })
  self.dropout = Dropout(settings.dropout)
end

---@param x neap.Tensor
---@param settings table
---@return neap.Tensor
function Layer:attend(x, settings)
  return self.dropout(self.self_attn(x, x, x, {
    attn_mask = settings.src_mask,
    key_padding_mask = settings.src_key_padding_mask,
    is_causal = settings.is_causal,
  }))
end

---@param x neap.Tensor
---@return neap.Tensor
function Layer:feed_forward(x)
  return self.dropout(self.linear2(self.dropout(self.activation(self.linear1(x)))))
end

local MASK_DEFAULTS = { src_mask = check.UNSET, src_key_padding_mask = check.UNSET, is_causal = false }

---@param x neap.Tensor
---@param options { src_mask: neap.Tensor?, src_key_padding_mask: neap.Tensor?, is_causal: boolean? }?
---@return neap.Tensor
function Layer:forward(x, options)
  local settings = check.options(options, MASK_DEFAULTS, NAME)
  if self.norm_first then
    x = x + self:attend(self.norm1(x), settings)
    return x + self:feed_forward(self.norm2(x))
  end
  x = self.norm1(x + self:attend(x, settings))
  return self.norm2(x + self:feed_forward(x))
end

return { TransformerEncoderLayer = Layer }
