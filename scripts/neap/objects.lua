-- Fills in the metatables of every object but a tensor.
local check = require "neap.check"
local compiled = require "neap.compiled"
local core = require "neap.core"

local sizes_text = check.sizes_text

---@param class neap.ObjectClass
---@param name string
---@param describe fun(object: any): string
---@return table metatable
local function define(class, name, describe)
  class.methods.free = core.free_object
  local meta = class.metatable
  meta.__index, meta.__gc, meta.__eq = class.methods, core.free_object, core.same_object
  meta.__metatable = name
  function meta.__tostring(object)
    local alive, text = pcall(describe, object)
    return name .. " " .. (alive and text or "(freed)")
  end
  return meta
end

define(core.concat_builder_class, "neap.ConcatBuilder", function(builder)
  return builder:dtype() .. " " .. sizes_text(builder:shape())
end)

define(core.readback_class, "neap.Readback", function(readback)
  return readback:ready() and "(ready)" or "(under way)"
end)

define(core.cuda_kernel_class, "neap.Kernel", function()
  return "(CUDA C)"
end)

define(core.forest_class, "neap.Forest", function(model)
  local function counted(count, noun)
    return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
  end
  local trees, columns = counted(model:trees(), "tree"), counted(model:columns(), "column")
  return ("%s: %s, %s, %s"):format(model:objective(), trees, columns, counted(model:outputs(), "output"))
end)

-- Scripts never see these, which the library holds for them.
for _, class in ipairs { core.graph_class, core.plan_class, core.job_class, core.booster_class } do
  define(class, "neap", core.describe)
end

local accumulator = define(core.accumulator_class, "neap.Accumulator", function(acc)
  local gradient, hessian = acc:slot_shapes()
  local stamp = acc:stamp()
  stamp = type(stamp) == "number" and ("%d"):format(stamp) or tostring(stamp)
  local text = "at stamp %s: %d keys from %s updates, gradients %s, hessians %s"
  return text:format(stamp, #acc, tostring(acc:num_updates()), sizes_text(gradient), sizes_text(hessian))
end)
accumulator.__len = core.accumulator_length

local list = define(core.list_class, "neap.List", function(l)
  local shape = l:element_shape()
  return ("of %d %s%s"):format(#l, l:dtype(), shape and " " .. sizes_text(shape) or "")
end)

local methods = core.list_class.methods
local get = methods.get

function list.__index(l, key)
  if type(key) == "string" then return methods[key] end
  return get(l, key)
end

list.__newindex, list.__add, list.__len = methods.set, methods.add, core.list_length

-- A C call ends a compiled trace, which takes longer than pushing a small tensor. An FFI call does not, but it can
-- neither check what a userdata is nor raise: so the metatables are checked here, and C repeats a push that failed.
local debug = rawget(_G, "debug")
local metatable_of = debug and debug.getmetatable
if compiled.is_fast and metatable_of then
  ---@type any
  local try_push = compiled.ffi.cast("bool (*)(void *, void *, void *)", core.try_push)
  local push, state, tensor, type = methods.push, core.state, core.metatable, type

  function methods.push(l, t, surplus)
    local known = type(l) == "userdata"
      and type(t) == "userdata"
      and metatable_of(l) == list
      and metatable_of(t) == tensor
    if known and surplus == nil and try_push(state, l, t) then return l end
    return (push(l, t, surplus))
  end
end

return true
