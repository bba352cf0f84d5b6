---@meta repl.host
-- The types of what bindings/program/ gives to the prompt.

---@class repl.host
---@field run fun(fn: function, ...: any): string?
---@field input_is_terminal fun(): boolean
---@field open_editor fun(): boolean
---@field read_line fun(prompt: string, complete: fun(before: string): string?, string?): string|false|nil
---@field remember fun(entry: string)
local host = {}

return host
