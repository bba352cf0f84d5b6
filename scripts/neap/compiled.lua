-- The FFI, and whether code that uses it would be compiled. Interpreted, it is slower than calling C.
local compat = require "neap.compat"

---@type boolean, any
local has_ffi, ffi = false, nil
-- Another Lua may have a module of that name, but its cdata is not LuaJIT's.
if compat.is_luajit then
  has_ffi, ffi = pcall(_G.require, "ffi")
end
local jit = rawget(_G, "jit")

---@type { ffi: any, is_fast: boolean }
local compiled = { ffi = has_ffi and ffi, is_fast = has_ffi and jit ~= nil and jit.status() and ffi.abi "le" }

return compiled
