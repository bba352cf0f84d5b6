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

--- Checks everything and stages it before it writes anything, so a failure changes nothing, and `saved` may
--- hold the live tensors themselves under other names.
---@param live table<string, neap.Tensor>
---@param saved table<string, neap.Tensor>
function state.restore(live, saved)
  check.that(type(saved) == "table", "load_state", "the state", "a table", saved)
  local staged = {}
  for _, name in ipairs(check.sorted_keys(live)) do
    local source = saved[name] or check.fail("load_state: '%s' is missing", name)
    check.that(check.is_tensor(source), "load_state", "'" .. name .. "'", "a tensor", source)
    local wanted, found = check.shape_text(live[name]), check.shape_text(source)
    if wanted ~= found then check.fail("load_state: '%s' must have shape %s, got %s", name, wanted, found) end
    core.check_writable(live[name], "load_state")
    local device = live[name]:device()
    staged[name] = source:device() == device and source:clone() or source:to(device)
  end
  for name in pairs(saved) do
    if not live[name] then check.fail("load_state: there is nothing named %s to load into", core.describe(name)) end
  end
  for name, source in pairs(staged) do
    live[name]:copy_(source)
    source:free()
  end
end

return state
