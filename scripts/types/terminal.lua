---@meta neap.terminal
-- The types of what the executable knows of its standard output.

---@class neap.terminal
---@field size fun(): integer?, integer?  columns and rows, or nothing if it is not a terminal
local terminal = {}

return terminal
