-- require "neap.dist": collective calls among the processes that mpirun started.
local check = require "neap.check"
local core = require "neap.core"
local together = require "neap.together"
local tree = require "neap.tree"

local dist = { rank = core.team_rank, size = core.team_size, barrier = core.barrier }

---@param tensors neap.Tree
---@param name string  the call, for errors
---@return neap.Tensor|(string|neap.Tensor)[]  one tensor, or each name followed by its tensor
local function flatten(tensors, name)
  if check.is_tensor(tensors) then return tensors end
  local names, found = tree.by_name(tensors, name, "tensor")
  local flat = core.new_table(2 * #names, 0)
  for i, path_name in ipairs(names) do
    flat[2 * i - 1], flat[2 * i] = path_name, found[path_name].tensor
  end
  return flat
end

---@param tensors neap.Tree
---@param root any
local function prepare_broadcast(tensors, root)
  check.count(root, 1, "broadcast", "'root'")
  check.between(root, 1, core.team_size(), "broadcast", "'root'")
  return flatten(tensors, "broadcast")
end

--- Overwrites every rank's tensors with those of `root`.
---@generic T: neap.Tree
---@param tensors T
---@param root integer?  1 by default
---@return T tensors
function dist.broadcast(tensors, root)
  if root == nil then root = 1 end
  core.broadcast(together("broadcast", prepare_broadcast, tensors, root), root)
  return tensors
end

---@param tensors neap.Tree
---@param op any
local function prepare_all_reduce(tensors, op)
  check.that(op == nil or op == "sum" or op == "mean", "all_reduce", "'op'", "'sum' or 'mean'", op)
  return flatten(tensors, "all_reduce")
end

--- Overwrites every rank's tensors with their sum or mean over all ranks, or an accumulator with the sum of all.
---@generic T: neap.Tree|neap.Accumulator
---@param tensors T
---@param op "sum"|"mean"|nil  "sum" by default
---@return T tensors
function dist.all_reduce(tensors, op)
  if getmetatable(tensors) == "neap.Accumulator" then
    together("all_reduce", check.that, op == nil or op == "sum", "all_reduce", "an accumulator's 'op'", "'sum'", op)
    core.all_reduce_accumulator(tensors)
  else
    core.all_reduce(together("all_reduce", prepare_all_reduce, tensors, op), op == "mean")
  end
  return tensors
end

return dist
