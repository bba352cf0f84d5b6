-- Usage: annotations.lua FOLDER. Writes a LuaLS library for `require "neap"` there, from the reference.
local reference = require "reference"

local qualified = reference.qualified

local ALIASES = [[
---@alias neap.Dtype "bool"|"uint8"|"int8"|"int16"|"int32"|"int64"|"float16"|"bfloat16"|"float32"|"float64"|string
---@alias neap.Device "cpu"|"cuda"|string
---@alias neap.Integer integer|ffi.cdata*
---@alias neap.Scalar number|boolean|ffi.cdata*
---@alias neap.Operand neap.Tensor|neap.Scalar
---@alias neap.Tensors table<string, neap.Tensor>
---@alias neap.Tree neap.Tensor|table<any, any>
---@alias neap.Metadata table<string, string>
---@alias neap.Sizes integer|integer[]
]]

--- What a class can do that has no name.
local NAMELESS = {
  Tensor = { "field [integer] any", "operator len: integer", "operator unm: Tensor" },
  List = { "field [integer] any", "operator len: integer", "operator add(List): List" },
  Accumulator = { "operator len: integer" },
  Module = { "field [any] any" },
}
for operator in ("add sub mul div pow mod"):gmatch "%a+" do
  table.insert(NAMELESS.Tensor, ("operator %s(Operand): Tensor"):format(operator))
end

--- The modules besides neap itself, by the first name of their entries.
local MODULES = { thread = "neap.thread", pointer = "neap.pointer", dist = "neap.dist" }

---@param entry reference.Entry
---@return string
local function description(entry)
  local example = #entry.example > 0 and "\n---```lua\n---" .. table.concat(entry.example, "\n---") .. "\n---```" or ""
  return "---" .. entry.meaning .. example
end

---@param entry reference.Entry
---@return string
local function function_type(entry)
  local params = { entry.path:find ":" and "self: " .. entry.owner or nil }
  for _, param in ipairs(entry.params) do
    params[#params + 1] = ("%s%s: (%s)"):format(param.name, param.optional and "?" or "", param.type)
  end
  return qualified(("fun(%s)%s"):format(table.concat(params, ", "), entry.result and ": " .. entry.result or ""))
end

---@param entry reference.Entry  a table or a class
---@return string
local function class_name(entry)
  return MODULES[entry.path] or entry.owner and entry.path or qualified(entry.path)
end

---@param class reference.Entry
---@return string
local function class_text(class)
  local lines = { description(class), "---@class " .. class_name(class) }
  for _, member in ipairs(reference.members(class.path)) do
    local type = member.kind == "function" and function_type(member)
      or member.kind == "field" and qualified(member.result)
      or class_name(member)
    lines[#lines + 1] = ("%s\n---@field %s %s"):format(description(member), member.name, type)
  end
  for _, line in ipairs(NAMELESS[class.path] or {}) do
    lines[#lines + 1] = "---@" .. qualified(line)
  end
  lines[#lines + 1] = class.params and "---@overload " .. function_type(class) or nil
  return table.concat(lines, "\n") .. "\n"
end

---@param module string
---@param classes string
local function write_module(module, classes)
  local file = assert(io.open(("%s/%s.lua"):format(arg[1], (module:gsub("%.", "_"))), "w"))
  assert(
    file:write(("---@meta %s\n\n%s\n---@type %s\nlocal module\n\nreturn module\n"):format(module, classes, module))
  )
  assert(file:close())
end

local classes = { ALIASES }
for _, entry in ipairs(reference.entries) do
  if MODULES[entry.path] then
    write_module(MODULES[entry.path], class_text(entry))
  elseif entry.kind == "class" or entry.kind == "table" then
    classes[#classes + 1] = class_text(entry)
  end
end
write_module("neap", table.concat(classes, "\n"))
