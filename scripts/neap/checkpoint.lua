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
---@field set fun(saved: neap.Tensors)

---@param holder table
---@param key any
---@param name string  its path
---@return neap.CheckpointPart?
local function part_at(holder, key, name)
  local value = holder[key]
  local kind = type(value)
  if kind == "table" and type(value.state) == "function" and type(value.load_state) == "function" then
    return {
      prefix = name .. ".",
      get = function()
        return value:state()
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
      set = function(saved)
        if check.is_tensor(value) then return state.restore({ [name] = holder[key] }, saved) end
        local loaded = saved[name]:item()
        holder[key] = compat.is_integer(value) and compat.integer_if_whole(loaded) or loaded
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
  set = function(saved)
    core.set_random_state(saved[RANDOM])
  end,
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

--- In order of name, with the random state last, so that it does not matter if another part draws as it loads.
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

--- Copies what a part holds now, since `state` may give live tensors. The copies are on the CPU, to spare the GPU.
---@param call string
---@param part neap.CheckpointPart
---@param current neap.Tensors  gets the copies, under their full names
---@param devices table<string, neap.Device>  gets where each belongs
---@return string[]  the part's own keys
local function back_up(call, part, current, devices)
  local own = add_state(call, part, current)
  for key, t in pairs(own) do
    devices[part.prefix .. key] = t:device()
    current[part.prefix .. key] = t:device() == "cpu" and t:clone() or t:to "cpu"
  end
  return check.sorted_keys(own)
end

---@param part neap.CheckpointPart
---@param keys string[]
---@param flat neap.Tensors
---@param devices table<string, neap.Device>
local function put(part, keys, flat, devices)
  local own = {}
  for _, key in ipairs(keys) do
    own[key] = flat[part.prefix .. key]:to(devices[part.prefix .. key])
  end
  part.set(own)
end

--- Names, dtypes and shapes are checked before anything changes. A part may still refuse its values, and then
--- those before it get their old ones back.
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
  local random, current, devices, keys = core.random_state(), {}, {}, {}
  for i, part in ipairs(found) do
    keys[i] = back_up(call, part, current, devices)
  end
  check_match(call, current, saved, parts, partial)
  for i, part in ipairs(found) do
    local ok, failure = pcall(put, part, keys[i], saved, devices)
    if not ok then
      -- The way back may need this memory.
      for name in pairs(saved) do
        saved[name] = nil
      end
      -- The part that failed may have changed half of itself, or may refuse whatever it is given.
      pcall(put, part, keys[i], current, devices)
      for done = i - 1, 1, -1 do
        put(found[done], keys[done], current, devices)
      end
      core.set_random_state(random)
      error(failure, 0)
    end
  end
  return parts, metadata
end

return checkpoint
