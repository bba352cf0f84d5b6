-- Nested tables of tensors, which is how parameters and gradients are passed around.
local check = require "neap.check"
local core = require "neap.core"
local unpack = require("neap.compat").unpack

local is_tensor = check.is_tensor
local MAX_DEPTH = 64

--- Tables start with room for FEW tensors.
local tree = { FEW = 8 }

---@alias neap.Tree neap.Tensor|table<any, any>

--- The same structure, with `change(tensor, path)` in place of each tensor. `path` lists the keys that lead
--- to it, and is reused.
---@param root neap.Tree
---@param change fun(t: neap.Tensor, path: any[]): any
---@param name string  the call, for errors
---@param path any[]?
---@return any
function tree.map(root, change, name, path)
  path = path or {}
  if is_tensor(root) then return change(root, path) end
  local depth = #path + 1
  if type(root) ~= "table" then
    local message = "%s: %s is %s, but only tensors and tables of them are allowed (for a module, pass parameters())"
    check.fail(message, name, depth > 1 and "'" .. tree.path_name(path) .. "'" or "the argument", core.describe(root))
  elseif depth > MAX_DEPTH then
    check.fail("%s: tables are nested more than %d deep, or one contains itself", name, MAX_DEPTH)
  end
  local mapped = core.new_table(#root, #root > 0 and 0 or tree.FEW)
  for key, child in pairs(root) do
    path[depth] = key
    mapped[key] = tree.map(child, change, name, path)
  end
  path[depth] = nil
  return mapped
end

---@param path any[]
---@return string
function tree.path_name(path)
  local parts = {}
  for i, key in ipairs(path) do
    parts[i] = tostring(key)
  end
  return table.concat(parts, ".")
end

--- The tensors in order of name, which is the same in every process.
---@param root neap.Tree
---@param name string  the call, for errors
---@param noun string  what the tensors are
---@return string[] names, table<string, { tensor: neap.Tensor, path: any[] }> found
function tree.by_name(root, name, noun)
  local found = {}
  tree.map(root, function(t, path)
    local path_name = tree.path_name(path)
    if found[path_name] then check.fail("%s: two %ss are both named '%s'", name, noun, path_name) end
    found[path_name] = { tensor = t, path = { unpack(path) } }
  end, name)
  return check.sorted_keys(found), found
end

--- Each tensor once, in order of name, so that a shared one always goes by the same name and sums repeat.
---@param root neap.Tree
---@param name string  the call, for errors
---@param noun string  what the tensors are
---@return neap.Tensor[] tensors, any[][] paths
function tree.distinct_floats(root, name, noun)
  local names, found = tree.by_name(root, name, noun)
  local tensors, paths, seen = {}, {}, {}
  for _, path_name in ipairs(names) do
    local t = found[path_name].tensor
    if not t:dtype():find "float" then
      check.fail("%s: %s '%s' must have a float dtype, got %s", name, noun, path_name, t:dtype())
    end
    if not seen[core.identity(t)] then
      tensors[#tensors + 1], paths[#paths + 1], seen[core.identity(t)] = t, found[path_name].path, true
    end
  end
  if #tensors == 0 then check.fail("%s: there are no %ss", name, noun) end
  return tensors, paths
end

--- What lies at the end of a path, or nil.
---@param root any
---@param path any[]
---@return any
function tree.follow(root, path)
  for i = 1, #path do
    if type(root) ~= "table" then return nil end
    root = root[path[i]]
  end
  return root
end

return tree
