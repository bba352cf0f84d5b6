-- The parameters and results of an op, with their types, from the runtime's own record.
local TYPES = {
  tensor = "Tensor",
  operand = "Operand",
  index = "Tensor|table<any, any>",
  tensors = "Tensor[]",
  dim = "integer",
  dims = "integer|integer[]",
  sizes = "integer[]",
  integers = "integer|integer[]|Tensor",
  integer = "integer",
  real = "number",
  scalar = "Scalar",
  flag = "boolean",
  dtype = "Dtype",
  device = "Device",
  choice = "string",
}

---@param op neap.OpRecord
---@return string  such as `(t: Tensor, dim?: integer): Tensor`
return function(op)
  local params, options = {}, {}
  for _, param in ipairs(op.params) do
    local list = param.named and options or params
    list[#list + 1] = ("%s%s: %s"):format(param.name, param.optional and "?" or "", TYPES[param.kind])
  end
  if #options > 0 then params[#params + 1] = ("options?: { %s }"):format(table.concat(options, ", ")) end
  local result = op.question and "boolean" or ("Tensor"):rep(math.max(op.results, 1), ", ")
  return ("(%s)%s"):format(table.concat(params, ", "), op.group == "optim" and "" or ": " .. result)
end
