-- The runtime's ops as functions, by group. `methods` has those whose first argument is a tensor.
local core = require "neap.core"

local groups = { tensor = {}, nn = {}, optim = {}, methods = {} }

local TAKES_TENSOR = { tensor = true, operand = true, index = true }

for _, op in ipairs(core.ops()) do
  if op.group ~= "internal" then groups[op.group][op.name] = op.call end
  if op.group == "tensor" and TAKES_TENSOR[op.params[1].kind] then groups.methods[op.name] = op.call end
end

---@class neap.Ops
---@field tensor neap.TensorOps
---@field nn neap.NnOps
---@field optim neap.OptimOps
---@field methods table<string, function>

return groups --[[@as neap.Ops]]
