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

--- Checks everything and stages it before it writes anything, so a failure changes nothing, and `saved` may
--- hold the live tensors themselves under other names.
---@param live table<string, neap.Tensor>
---@param saved table<string, neap.Tensor>
function state.restore(live, saved)
  check.that(type(saved) == "table", "load_state", "the state", "a table", saved)
  local names, staged = check.sorted_keys(live), {}
  for _, name in ipairs(names) do
    staged[name] = stage(saved[name], live[name], name)
  end
  for _, name in ipairs(check.sorted_keys(saved)) do
    if not live[name] then check.fail("load_state: there is nothing named %s to load into", core.describe(name)) end
  end
  -- A write that changes no value, since only a write shows that `grad` is guarding a tensor.
  for _, name in ipairs(names) do
    live[name]:copy_(live[name])
  end
  for _, name in ipairs(names) do
    live[name]:copy_(staged[name])
    staged[name]:free()
  end
end

--- For counters and rates, before `restore`, which reports whatever else is wrong.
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
