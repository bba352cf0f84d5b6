-- Prints the LuaLS annotations of every op, against which the library's own Lua is checked.
package.path = "scripts/?.lua;scripts/?/init.lua"
local neap = require "neap"
local op_signature = require "reference.op_signature"
local qualified = require("reference").qualified

local CLASSES = { tensor = "neap.TensorOps", nn = "neap.NnOps", optim = "neap.OptimOps" }

print "---@meta"
for group, class in pairs(CLASSES) do
  print("\n---@class " .. class)
  for _, op in ipairs(neap.ops()) do
    if op.group == group then print(("---@field %s fun%s"):format(op.name, qualified(op_signature(op)))) end
  end
end
