-- require "neap.pointer": tensors over memory that is not theirs, and the addresses of those that have their own.
local core = require "neap.core"
local ffi = require("neap.compiled").ffi

local pointer = { revoke = core.revoke, address = core.address }

---@alias neap.WrapOptions { dtype: neap.Dtype?, device: neap.Device?, strides: integer[]?, owner: any }

--- A tensor over the memory at `address`. Cdata and `owner` are kept alive for as long as that is used.
---@param address ffi.cdata*|lightuserdata|integer
---@param shape integer[]
---@param options neap.WrapOptions?
---@return neap.Tensor
function pointer.wrap(address, shape, options)
  if ffi and type(address) == "cdata" then
    return (core.wrap(ffi.cast("int64_t", ffi.cast("const void *", address)), shape, options, address))
  end
  return (core.wrap(address, shape, options))
end

return pointer
