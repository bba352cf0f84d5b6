-- neap.nn: the functions of the runtime, and the modules made of them.
local lazy = require "neap.lazy"
local ops = require "neap.ops"

---@class neap.nn: neap.NnOps
---@field [string] any
local nn = { Module = require "neap.nn.module" }

for name, call in pairs(ops.nn) do
  nn[name] = call
end

lazy.classes(nn, "neap.nn.activation", { "ReLU", "LeakyReLU", "GELU", "SiLU", "Tanh", "Sigmoid", "Softplus" })
lazy.classes(nn, "neap.nn.activation", { "Softmax", "LogSoftmax", "Flatten", "Identity", "Dropout" })
lazy.classes(nn, "neap.nn.attention", { "MultiheadAttention" })
lazy.classes(nn, "neap.nn.embedding", { "Embedding", "EmbeddingBag" })
lazy.classes(nn, "neap.nn.image", { "Conv2d", "MaxPool2d", "AvgPool2d", "AdaptiveAvgPool2d" })
lazy.classes(nn, "neap.nn.linear", { "Linear" })
lazy.classes(nn, "neap.nn.norm", { "LayerNorm", "RMSNorm", "BatchNorm1d", "BatchNorm2d" })
lazy.classes(nn, "neap.nn.recurrent", { "LSTM", "GRU" })
lazy.classes(nn, "neap.nn.sequential", { "Sequential" })
lazy.classes(nn, "neap.nn.transformer", { "TransformerEncoderLayer" })

return nn
