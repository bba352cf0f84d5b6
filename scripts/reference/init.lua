-- The meaning of every public name, for the help at the prompt, docs/reference.md and the editor annotations.
--
-- The other files here are its text. An entry is a heading at the margin, and then indented lines: its meaning, and
-- after `>` its example. There, `--> value` is what the line gives, and a spec checks it. The headings are:
--   # Title                        a section
--   neap.roll                      an op, whose parameters come from the runtime's record
--   neap.seed(n: integer): ...     a function, or with a colon a method; more heading follows a `\`
--   Optimizer.lr: number           a field
--   table neap.nn                  a table of the module
--   class Plan(...: any): any      a type of object, with parameters if it can be called
local neap = require "neap"
local op_signature = require "reference.op_signature"

---@alias reference.Param { name: string, type: string, optional: boolean }

---@class reference.Entry
---@field kind "function"|"field"|"table"|"class"
---@field section string
---@field path string
---@field owner string?  the path before the last name
---@field name string
---@field params reference.Param[]?
---@field result string?  its type, or that of a field
---@field is_tensor_method boolean  as well as a function of the module
---@field meaning string
---@field example string[]

local reference = {}

---@type reference.Entry[]
reference.entries = {}

local OP_OWNERS = { tensor = "neap.", nn = "neap.nn." }
local op_signatures, any_tensor = {}, neap.zeros {}
for _, op in ipairs(neap.ops()) do
  if OP_OWNERS[op.group] then op_signatures[OP_OWNERS[op.group] .. op.name] = op_signature(op) end
end

--- Splits at the commas that no bracket encloses.
---@param text string
---@return reference.Param[]
local function parse_params(text)
  local params, first, depth = {}, 1, 0
  for position, mark in (text .. ","):gmatch "()([,(){}<>])" do
    depth = depth + (mark:find "[({<]" and 1 or mark == "," and 0 or -1)
    if mark == "," and depth == 0 and position > first then
      local name, question, type = text:sub(first, position - 1):match "^%s*([%w_.]+)(%??): (.-)%s*$"
      params[#params + 1], first = { name = assert(name, text), type = type, optional = question == "?" }, position + 1
    end
  end
  return params
end

---@param heading string
---@param section string
---@return reference.Entry
local function parse_heading(heading, section)
  local kind, rest = heading:match "^(%l+) (.*)$"
  local path, signature = (rest or heading):match "^([%w_.:]*[%w_])(.*)$"
  if not kind and signature == "" then signature = assert(op_signatures[path], path) end
  local owner, name = path:match "^(.*)[.:](.*)$"
  local params = signature:match "^%b()"
  return {
    kind = kind or params and "function" or "field",
    section = section,
    path = path,
    owner = owner,
    name = name or path,
    params = params and parse_params(params:sub(2, -2)),
    result = signature:sub(#(params or "") + 1):match "^: (.*)$",
    is_tensor_method = owner == "neap" and any_tensor[name] ~= nil,
    meaning = "",
    example = {},
  }
end

local TOPICS = "tensors computing networks training objects forests boosting distributed runtime"
for topic in TOPICS:gmatch "%a+" do
  local section, entry
  for line in require("reference." .. topic):gsub("\\\n%s*", ""):gmatch "[^\n]+" do
    if line:find "^# " then
      section = line:sub(3)
    elseif line:find "^%S" then
      entry = parse_heading(line, section)
      table.insert(reference.entries, entry)
    elseif line:find "^  > " then
      table.insert(entry.example, line:sub(5))
    else
      entry.meaning = entry.meaning .. (entry.meaning == "" and line:sub(3) or line:sub(2))
    end
  end
end

---@param owner string
---@return reference.Entry[]
function reference.members(owner)
  local members = {}
  for _, entry in ipairs(reference.entries) do
    if entry.owner == owner or owner == "Tensor" and entry.is_tensor_method then members[#members + 1] = entry end
  end
  return members
end

---@param owner string
---@param name string
---@return reference.Entry?
function reference.member(owner, name)
  for _, entry in ipairs(reference.members(owner)) do
    if entry.name == name then return entry end
  end
end

--- A table of options is shown as its keys.
---@param params reference.Param[]
---@return string
local function params_text(params)
  local texts = {}
  for i, param in ipairs(params) do
    local keys = param.name == "options" and param.type:match "^{(.*)}$"
    texts[i] = keys and "{" .. params_text(parse_params(keys)):gsub("%?", "") .. "}" or param.name
    texts[i] = texts[i] .. (param.optional and "?" or "")
  end
  return table.concat(texts, ", ")
end

--- For people: without the types of the parameters.
---@param entry reference.Entry
---@return string
function reference.signature(entry)
  if entry.kind ~= "function" then return entry.path .. (entry.kind == "field" and ": " .. entry.result or "") end
  return ("%s(%s)%s"):format(entry.path, params_text(entry.params), entry.result and " -> " .. entry.result or "")
end

--- A type's text for LuaLS: neap's names get their prefix, and what may be left out may also be nil.
---@param type string
---@return string
function reference.qualified(type)
  return (type:gsub("%f[%w_]%u%w*", "neap.%0"):gsub("%?: ", "?: nil|"))
end

return reference
