-- Saving and restoring a flat table of tensors by name, for modules and optimizers.
local check = require "neap.check"
local core = require "neap.core"

local state = {}

---@param live table<string, neap.Tensor>
---@return table<string, neap.Tensor>
function state.snapshot(live)
  local copies = {}
  for name, t in pairs(live) do
    copies[name] = t:clone()
  end
  return copies
end

---@param t neap.Tensor
---@return neap.Tensor
function state.copy_on_cpu(t)
  return t:device() == "cpu" and t:clone() or t:to "cpu"
end

--- A copy of `source` that can be written into `target` with no conversion.
---@param source any
---@param target neap.Tensor
---@param name string
---@return neap.Tensor
local function stage(source, target, name)
  if source == nil then check.fail("load_state: '%s' is missing", name) end
  check.shape(source, "load_state", "'" .. name .. "'", target:shape())
  core.check_writable(target, "load_state")
  local dtype = target:dtype()
  local converted = source:cast(dtype)
  if not (converted == source or dtype:find "float" or converted:equal(source)) then
    check.fail("load_state: '%s' is %s, which cannot hold the %s values given", name, dtype, source:dtype())
  end
  converted = converted:to(target:device())
  return converted == source and source:clone() or converted
end

--- Changes that are planned, and for which everything has been checked and allocated.
---@class neap.Load
---@field copies { target: neap.Tensor, source: neap.Tensor }[]
---@field fields { holder: table, key: any, value: any }[]

---@alias neap.LoadPlanner fun(load: neap.Load, self: any, saved: table<string, neap.Tensor>)

--- For each `load_state` of neap's own, the half that changes nothing.
---@type table<function, neap.LoadPlanner>
state.planners = {}

---@return neap.Load
function state.new_load()
  return { copies = {}, fields = {} }
end

--- It takes copies, so `saved` may hold the live tensors themselves under other names.
---@param load neap.Load
---@param live table<string, neap.Tensor>
---@param saved table<string, neap.Tensor>
---@return table<string, neap.Tensor> staged  what each will hold
function state.plan_copies(load, live, saved)
  check.that(type(saved) == "table", "load_state", "the state", "a table", saved)
  local staged = {}
  for _, name in ipairs(check.sorted_keys(live)) do
    staged[name] = stage(saved[name], live[name], name)
    load.copies[#load.copies + 1] = { target = live[name], source = staged[name] }
  end
  for _, name in ipairs(check.sorted_keys(saved)) do
    if not live[name] then check.fail("load_state: there is nothing named %s to load into", core.describe(name)) end
  end
  return staged
end

---@param load neap.Load
---@param holder table
---@param key any  one that it has, so that the table need not grow
---@param value any
function state.plan_field(load, holder, key, value)
  load.fields[#load.fields + 1] = { holder = holder, key = key, value = value }
end

--- The way back from a load that is not yet committed. Its tensors wait on the CPU, to spare the GPU.
---@param load neap.Load
---@return neap.Load
function state.plan_undo(load)
  local undo = state.new_load()
  for i, copy in ipairs(load.copies) do
    undo.copies[i] = { target = copy.target, source = state.copy_on_cpu(copy.target) }
  end
  for _, field in ipairs(load.fields) do
    state.plan_field(undo, field.holder, field.key, field.holder[field.key])
  end
  return undo
end

--- On the CPU it allocates nothing, and can fail only before its first change.
---@param load neap.Load
function state.commit(load)
  -- A write that changes no value, since only a write shows that `grad` is guarding a tensor.
  for _, copy in ipairs(load.copies) do
    copy.target:copy_(copy.target)
  end
  for _, copy in ipairs(load.copies) do
    local device = copy.target:device()
    local source = copy.source:device() == device and copy.source or copy.source:to(device)
    copy.target:copy_(source)
    source:free()
  end
  for _, field in ipairs(load.fields) do
    field.holder[field.key] = field.value
  end
end

--- Loads one object, wholly or not at all.
---@param planner neap.LoadPlanner
---@param object any
---@param saved table<string, neap.Tensor>
function state.restore(planner, object, saved)
  local load = state.new_load()
  planner(load, object, saved)
  state.commit(load)
end

--- For counters and rates, before `plan_copies`, which reports whatever else is wrong.
---@param saved any
---@param names string[]
function state.check_not_negative(saved, names)
  for _, name in ipairs(names) do
    local value = type(saved) == "table" and saved[name]
    if value and check.is_tensor(value) and not value:ge(0):logical_and(value:lt(math.huge)):all() then
      check.fail("load_state: '%s' must be 0 or more and finite, got %s", name, tostring(value))
    end
  end
end

return state
