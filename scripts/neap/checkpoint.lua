-- A training run as one flat table of tensors: each part under its name, and the random state.
local check = require "neap.check"
local compat = require "neap.compat"
local core = require "neap.core"
local state = require "neap.state"
local tree = require "neap.tree"

local VERSION_KEY, VERSION = "neap_checkpoint", "1"
local RANDOM = "__random__"
local MAX_DEPTH = 64

local checkpoint = {}

--- One thing that is saved and restored as a whole.
---@class neap.CheckpointPart
---@field prefix string  goes before the keys of its state
---@field get fun(): neap.Tensors
---@field plan fun(load: neap.Load, saved: neap.Tensors)?  for a part that neap knows how to load
---@field set fun(saved: neap.Tensors)?  for any other

---@param holder table
---@param key any
---@param name string  its path
---@return neap.CheckpointPart?
local function part_at(holder, key, name)
  local value = holder[key]
  local kind = type(value)
  if kind == "table" and type(value.state) == "function" and type(value.load_state) == "function" then
    local planner = state.planners[value.load_state]
    return {
      prefix = name .. ".",
      get = function()
        return value:state()
      end,
      plan = planner and function(load, saved)
        planner(load, value, saved)
      end,
      set = function(saved)
        value:load_state(saved)
      end,
    }
  elseif check.is_tensor(value) or kind == "number" or kind == "boolean" then
    local dtype = kind == "number" and "float64" or "bool"
    return {
      prefix = "",
      get = function()
        return { [name] = check.is_tensor(value) and value or core.tensor(value, { dtype = dtype }) }
      end,
      plan = function(load, saved)
        if check.is_tensor(value) then
          state.plan_copies(load, { [name] = value --[[@as neap.Tensor]] }, saved)
        else
          local loaded = saved[name]:item()
          state.plan_field(load, holder, key, compat.is_integer(value) and compat.integer_if_whole(loaded) or loaded)
        end
      end,
    }
  end
end

---@type neap.CheckpointPart
local random_part = {
  prefix = "",
  get = function()
    return { [RANDOM] = core.random_state() }
  end,
  plan = function() end, -- checkpoint.read sets it, once nothing else can fail
}

---@param call string
---@param holder table
---@param path any[]
---@param found neap.CheckpointPart[]
local function find_parts(call, holder, path, found)
  local depth = #path + 1
  if depth > MAX_DEPTH then
    check.fail("%s: tables are nested more than %d deep, or one contains itself", call, MAX_DEPTH)
  end
  for _, key in ipairs(check.sorted_keys(holder)) do
    if depth == 1 then
      local ok = type(key) == "string" and not key:find(".", 1, true) and key ~= RANDOM
      check.that(ok, call, "a part's name", "a string with no dot, other than " .. RANDOM, key)
    end
    check.that(type(key) == "string" or type(key) == "number", call, "a key", "a string or a number", key)
    path[depth] = key
    local value, name = holder[key], tree.path_name(path)
    -- Numbers are saved as float64, so that every Lua reads the same file.
    local is_rounded = compat.is_integer(value) and value + 0.0 ~= value
    check.that(not is_rounded, call, "'" .. name .. "'", "exact in float64, or else in an int64 tensor", value)
    local part = part_at(holder, key, name)
    if part then
      found[#found + 1] = part
    else
      local wanted = "a tensor, a number, a boolean, a plain table of them, or have state and load_state"
      check.that(type(value) == "table" and not getmetatable(value), call, "'" .. name .. "'", wanted, value)
      find_parts(call, value, path, found)
    end
  end
  path[depth] = nil
end

--- In order of name, with the random state last.
---@param call string
---@param parts table<string, any>
---@param with_random boolean
---@return neap.CheckpointPart[]
local function list_parts(call, parts, with_random)
  local wanted = "a plain table by name, as in { model = model }"
  check.that(type(parts) == "table" and not getmetatable(parts), call, "the parts", wanted, parts)
  local found = {}
  find_parts(call, parts, {}, found)
  found[#found + 1] = with_random and random_part or nil
  return found
end

--- Adds the part's tensors to `flat` under their full names.
---@param call string
---@param part neap.CheckpointPart
---@param flat neap.Tensors
---@return neap.Tensors  by the part's own keys
local function add_state(call, part, flat)
  local own = part.get()
  check.that(type(own) == "table", call, "the state of '" .. part.prefix:sub(1, -2) .. "'", "a table", own)
  for key, t in pairs(own) do
    check.that(type(key) == "string", call, "a key of '" .. part.prefix:sub(1, -2) .. "'", "a string", key)
    local name = part.prefix .. key
    check.that(check.is_tensor(t), call, "'" .. name .. "'", "a tensor", t)
    if flat[name] then check.fail("%s: two values are both named '%s'", call, name) end
    flat[name] = t
  end
  return own
end

--- Raises a failure of another function under the name that the user called.
---@param call string
---@param ok boolean
---@param ... any  what pcall gave
---@return any ...
local function as_call(call, ok, ...)
  if ok then return ... end
  local failure = ...
  if type(failure) == "string" then failure = failure:gsub("%f[%w_]" .. call:match "^%l+" .. ": ", call .. ": ", 1) end
  error(failure, 0)
end

---@param call string
---@param writer fun(tensors: neap.Tensors, metadata: neap.Metadata): any
---@param parts table<string, any>
---@param metadata neap.Metadata?
---@return any  what `writer` returns
function checkpoint.write(call, writer, parts, metadata)
  check.that(metadata == nil or type(metadata) == "table", call, "the metadata", "a table of strings", metadata)
  local flat, notes = {}, { [VERSION_KEY] = VERSION }
  for key, value in pairs(metadata or {}) do
    if key == VERSION_KEY then check.fail("%s: the metadata key '%s' is neap's own", call, key) end
    notes[key] = value
  end
  for _, part in ipairs(list_parts(call, parts, true)) do
    add_state(call, part, flat)
  end
  return as_call(call, pcall(writer, flat, notes))
end

---@param t neap.Tensor
---@return string
local function type_text(t)
  return ("%s of shape %s"):format(t:dtype(), check.shape_text(t))
end

---@param call string
---@param current neap.Tensors
---@param saved neap.Tensors
---@param parts table<string, any>
---@param partial boolean
local function check_match(call, current, saved, parts, partial)
  for _, name in ipairs(check.sorted_keys(current)) do
    if not saved[name] then check.fail("%s: '%s' is missing from the checkpoint", call, name) end
    local wanted, found = type_text(current[name]), type_text(saved[name])
    if wanted ~= found then check.fail("%s: '%s' must be %s, but the checkpoint has %s", call, name, wanted, found) end
  end
  for _, name in ipairs(check.sorted_keys(saved)) do
    local part_is_given = parts[name:match "^[^.]*"] ~= nil
    if not current[name] and (part_is_given or not partial) then
      local advice = part_is_given and "" or " (pass that part too, or { partial = true })"
      check.fail("%s: there is nothing to load '%s' into%s", call, name, advice)
    end
  end
end

---@param part neap.CheckpointPart
---@param own neap.Tensors  its state
---@param flat neap.Tensors
---@return neap.Tensors  what `flat` has for it, by its own keys
local function share_of(part, own, flat)
  local share = {}
  for key in pairs(own) do
    share[key] = flat[part.prefix .. key]
  end
  return share
end

--- Makes the function that loads a part through its own `load_state`, with each tensor on the device that it has now.
---@param part neap.CheckpointPart
---@param own neap.Tensors  its state
---@return fun(values: neap.Tensors)
local function setter_of(part, own)
  local devices = {}
  for key, t in pairs(own) do
    devices[key] = t:device()
  end
  return function(values)
    local placed = {}
    for key, t in pairs(values) do
      placed[key] = t:to(devices[key])
    end
    part.set(placed)
  end
end

--- A part's turn in a load. Its tensors wait on the CPU, to spare the GPU.
---@class neap.LoadStep
---@field part neap.CheckpointPart
---@field new neap.Tensors?  nil once its turn has begun
---@field set fun(values: neap.Tensors)?  with `old`, for a part that loads itself
---@field old neap.Tensors?
---@field undo neap.Load?  for any other, once it is about to change

--- Checks names, dtypes and shapes.
---@param call string
---@param found neap.CheckpointPart[]
---@param saved neap.Tensors  is emptied, so that what has been loaded can be collected
---@param parts table<string, any>
---@param partial boolean
---@return neap.LoadStep[]
local function list_steps(call, found, saved, parts, partial)
  local current, steps = {}, {}
  for i, part in ipairs(found) do
    local own, old = add_state(call, part, current), {}
    for key, t in pairs(own) do
      old[key] = part.plan and t:to "cpu" or state.copy_on_cpu(t)
      current[part.prefix .. key] = old[key]
    end
    local set = not part.plan and setter_of(part, own) or nil
    steps[i] = { part = part, new = share_of(part, own, saved), set = set, old = set and old }
  end
  check_match(call, current, saved, parts, partial)
  for name in pairs(saved) do
    saved[name] = nil
  end
  return steps
end

--- A part is planned only in its turn, since the `load_state` of one before it may move or replace its tensors.
---@param steps neap.LoadStep[]
---@param random neap.Tensor?
local function take_steps(steps, random)
  for _, step in ipairs(steps) do
    local new = step.new --[[@as neap.Tensors]]
    step.new = nil
    if step.set then
      step.set(new)
    else
      local load = state.new_load()
      step.part.plan(load, new)
      step.undo = state.plan_undo(load)
      state.commit(load)
    end
  end
  if random then core.set_random_state(random) end
end

--- The part that failed may have changed half of itself, or may refuse whatever it is given.
---@param steps neap.LoadStep[]
local function roll_back(steps)
  for i = #steps, 1, -1 do
    local step = steps[i]
    steps[i] = nil -- the way back may need its memory
    if step.undo then
      pcall(state.commit, step.undo)
    elseif step.set and not step.new then
      pcall(step.set, step.old)
    end
  end
end

---@param call string
---@param reader fun(source: string): neap.Tensors, neap.Metadata
---@param source string
---@param parts table<string, any>
---@param options { partial: boolean? }?
---@return table<string, any> parts, neap.Metadata metadata
function checkpoint.read(call, reader, source, parts, options)
  local partial = check.options(options, { partial = false }, call).partial
  local found = list_parts(call, parts, not partial)
  local saved, metadata = as_call(call, pcall(reader, source))
  if metadata[VERSION_KEY] == nil then
    check.fail("%s: these tensors are not a checkpoint; use %s and load_state", call, call:match "^%l+")
  elseif metadata[VERSION_KEY] ~= VERSION then
    check.fail(
      "%s: the checkpoint is in format %s, but this neap reads format %s",
      call,
      metadata[VERSION_KEY],
      VERSION
    )
  end
  metadata[VERSION_KEY] = nil
  local old_random, new_random = core.random_state(), not partial and saved[RANDOM] or nil
  local steps = list_steps(call, found, saved, parts, partial)
  local ok, failure = pcall(take_steps, steps, new_random)
  if not ok then
    roll_back(steps)
    core.set_random_state(old_random)
    error(failure, 0)
  end
  return parts, metadata
end

return checkpoint
