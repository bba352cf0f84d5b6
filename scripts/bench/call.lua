-- A case of the sweep, as a user would write it. sweep_cases.py describes its file.
local neap = require "neap"

---@type table<string, neap.OpRecord>
local records = {}
for _, record in ipairs(neap.ops()) do
  records[record.name] = record
end

local LOOP = [[
  local neap, wrt, weights, a, b, c, d, e, f = ...
  local function loss() return ((%s) * weights):sum() end
  return function(n) for _ = 2, n do local _ = %s end return %s end]]

---@param text string
---@return number[]
local function numbers(text)
  return assert(load("return {" .. text .. "}"))()
end

---@param next_word fun(): string?, string?
---@param inputs neap.Tensor[]  on their device; it uses them up
---@param floats neap.Tensor[]  to which it adds
---@return boolean found, any value
local function read_argument(next_word, inputs, floats)
  local kind, rest = next_word()
  if not rest or kind == "none" then return rest ~= nil, nil end
  if kind == "tensor" then
    local dtype, turned, shape = rest:match "(%w+):(%d):(.*)"
    local t = table.remove(inputs, 1):cast(dtype)
    t = (turned == "1" and t:transpose(-1, -2) or t):expand(numbers(shape))
    if dtype:find "float" then floats[#floats + 1] = t end
    return true, t
  elseif kind == "list" then
    local list = {}
    for i = 1, numbers(rest)[1] do
      list[i] = select(2, read_argument(next_word, inputs, floats))
    end
    return true, list
  end
  return true, kind == "flag" or kind == "string" and rest or kind == "number" and numbers(rest)[1] or numbers(rest)
end

---@param inputs neap.Tensor[]
---@return fun(calls: integer): neap.Tensor|boolean
return function(inputs)
  local file = assert(io.open "call.txt")
  local name, direction, device, words = file:read("*a"):match "(%S+) (%S+) (%S+)(.*)"
  file:close()
  for i, input in ipairs(inputs) do
    inputs[i] = input:to(device)
  end
  local record, next_word = records[name], words:gmatch "(%a+):(%S*)"
  local arguments, names, options, wrt = {}, {}, nil, {}
  for _, param in ipairs(record.params) do
    local found, value = read_argument(next_word, inputs, wrt)
    if found and (not param.named or not options) then names[#names + 1] = ("abcdef"):sub(#names + 1, #names + 1) end
    if found and param.named then
      options = options or {}
      options[param.name], arguments[#names] = value, options
    elseif found then
      arguments[#names] = value
    end
  end
  local group = record.group == "nn" and "neap.nn" or "neap"
  local forward = ("%s.%s(%s)"):format(group, name, table.concat(names, ", "))
  ---@param code string
  ---@param weights neap.Tensor?
  local function loop(code, weights)
    return assert(load(LOOP:format(forward, code, code)))(neap, wrt, weights, unpack(arguments, 1, #names))
  end
  if direction == "forward" then return loop(forward) end
  return loop("neap.grad(wrt, loss)[1]", loop(forward)(1):clone())
end
