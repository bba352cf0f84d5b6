-- The runtime's ops as functions, by group. `methods` has those whose first argument is a tensor.
local core = require "neap.core"

---@type { tensor: neap.TensorOps, nn: neap.NnOps, optim: neap.OptimOps, methods: table<string, function> }
local ops = { tensor = {}, nn = {}, optim = {}, methods = {} }

local TAKES_TENSOR = { tensor = true, operand = true, index = true }

for _, op in ipairs(core.ops()) do
  if op.group ~= "internal" then ops[op.group][op.name] = op.call end
  if op.group == "tensor" and TAKES_TENSOR[op.params[1].kind] then ops.methods[op.name] = op.call end
end

return ops
