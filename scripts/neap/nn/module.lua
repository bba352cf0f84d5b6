-- nn.Module: a table whose tensors are its parameters.
local check = require "neap.check"
local core = require "neap.core"
local state = require "neap.state"

local OUTLINE_LINES = 22
local MAX_DEPTH = 1000

--- A module owns every tensor and module in its fields, and in plain tables there, except under a name that
--- starts with an underscore. Calling a class makes a module, and calling a module runs `forward`.
---@class neap.Module
---@field training boolean
---@field name string  of its class
---@field package _buffers table<string, boolean>?
---@field [any] any
---@overload fun(...: any): any
local Module = { name = "Module", training = true }

---@param value any
---@param mark string
---@return boolean
local function is_marked(value, mark)
  local meta = type(value) == "table" and getmetatable(value)
  return type(meta) == "table" and rawget(meta, mark) == true
end

---@param value any
---@return boolean
local function is_module(value)
  return is_marked(value, "is_module")
end

--- Array items are numbered from 0, as PyTorch's checkpoints have them.
---@param key any
---@return string?
local function field_name(key)
  if type(key) == "number" then return tostring(key - 1) end
  return type(key) == "string" and key:sub(1, 1) ~= "_" and key or nil
end

--- Calls `visit(value, name, holder, key)` for each tensor and module within `holder`, in order of name.
---@param holder table
---@param visit fun(value: any, name: string, holder: table, key: any)
---@param prefix string?
---@param enclosing table<table, boolean>?  so that a reference back to an owner is not followed
---@param depth integer?
local function walk(holder, visit, prefix, enclosing, depth)
  prefix, enclosing, depth = prefix or "", enclosing or {}, depth or 1
  if depth > MAX_DEPTH then
    local message = "Module: '%s' is nested more than %d deep (a field whose name starts with _ is left alone)"
    check.fail(message, prefix:match "^[^.]*", MAX_DEPTH)
  end
  enclosing[holder] = true
  for _, key in ipairs(check.sorted_keys(holder)) do
    local value, name = holder[key], field_name(key)
    if name and not enclosing[value] then
      if check.is_tensor(value) or is_module(value) then visit(value, prefix .. name, holder, key) end
      if is_module(value) or type(value) == "table" and not getmetatable(value) then
        walk(value, visit, prefix .. name .. ".", enclosing, depth + 1)
      end
    end
  end
  enclosing[holder] = nil
end

---@param module neap.Module
---@param visit fun(t: neap.Tensor, name: string, holder: table, key: any)
local function walk_tensors(module, visit)
  local named = {}
  walk(module, function(value, name, ...)
    if not check.is_tensor(value) then return end
    if named[name] then check.fail("%s: two tensors are both named '%s'", module.name, name) end
    named[name] = true
    visit(value, name, ...)
  end)
end

---@param module neap.Module
---@return table<string, neap.Tensor>
local function live_state(module)
  local live = {}
  walk_tensors(module, function(t, name)
    live[name] = t
  end)
  return live
end

---@param module neap.Module
---@return string
local function outline(module)
  local lines, count = {}, 0
  for _, t in pairs(module:parameters()) do
    count = count + t:numel()
  end
  lines[1] = ("%s (%d parameters)"):format(module:describe(), count)
  walk(module, function(value, name)
    if is_module(value) then lines[#lines + 1] = ("  %s: %s"):format(name, value:describe()) end
  end)
  if #lines > OUTLINE_LINES then
    lines[OUTLINE_LINES - 1], lines[OUTLINE_LINES] = ("  ... %d more"):format(#lines - OUTLINE_LINES + 1), lines[#lines]
  end
  return table.concat(lines, "\n", 1, math.min(#lines, OUTLINE_LINES))
end

--- What each class defines for itself. These get a check of `self`, which a call of the module has no need of.
local OWN_METHODS = { init = true, forward = true, describe = true }
local unchecked = setmetatable({}, { __mode = "kv" })

---@param class table
---@param key any
---@param value any
local function define(class, key, value)
  rawset(class, key, value)
  if not (OWN_METHODS[key] and type(value) == "function") then return end
  class[key] = function(self, ...)
    check.method(is_module(self), key)
    return value(self, ...)
  end
  unchecked[class[key]] = value
end

local function call_forward(module, ...)
  local forward = module.forward
  return (unchecked[forward] or forward)(module, ...)
end

--- Makes `class` construct modules when it is called.
---@param class any
---@param parent neap.Module?
---@return any
local function as_class(class, parent)
  local instances = { __index = class, __call = call_forward, __tostring = outline, is_module = true }
  return setmetatable(class, {
    __index = parent,
    __newindex = define,
    is_class = true,
    __call = function(_, ...)
      local module = setmetatable({}, instances)
      module:init(...)
      return module
    end,
  })
end

as_class(Module)

--- A new class, on which to define `init` and `forward`.
---@param name string?
---@return any
function Module:extend(name)
  check.method(is_marked(self, "is_class"), "extend")
  check.that(name == nil or type(name) == "string", "extend", "'name'", "a string", name)
  return as_class({ name = name }, self)
end

--- Gets the constructor's arguments.
---@param ... any
function Module:init(...) end -- luacheck: ignore 212

---@param ... any
---@return any
function Module:forward(...) -- luacheck: ignore 212
  check.fail("%s: the class has no forward method", self.name)
end

--- One line about the module, for printing.
---@return string
function Module:describe()
  return self.name
end

--- Stores a tensor that is part of the state, but is not trained.
---@param name string
---@param t neap.Tensor
function Module:buffer(name, t)
  check.method(is_module(self), "buffer")
  check.that(type(name) == "string", "buffer", "'name'", "a string", name)
  check.that(self[name] == nil or check.is_tensor(self[name]), "buffer", "'name'", "one that is not in use", name)
  check.that(check.is_tensor(t), "buffer", "'t'", "a tensor", t)
  self._buffers = self._buffers or {}
  self._buffers[name], self[name] = true, t
end

--- The float tensors that are not buffers, by name. One that is in two places is under its first name.
---@return table<string, neap.Tensor>
function Module:parameters()
  check.method(is_module(self), "parameters")
  local params, seen = {}, {}
  walk_tensors(self, function(t, name, holder, key)
    local is_buffer = holder._buffers and holder._buffers[key]
    if not (is_buffer or seen[t]) and t:dtype():find "float" then
      params[name], seen[t] = t, true
    end
  end)
  return params
end

--- A copy of every tensor, by name.
---@return table<string, neap.Tensor>
function Module:state()
  check.method(is_module(self), "state")
  return state.snapshot(live_state(self))
end

---@type neap.LoadPlanner
local function plan_load(load, self, saved)
  check.method(is_module(self), "load_state")
  state.plan_copies(load, live_state(self), saved)
end

--- Copies values in. The names and shapes must be exactly those of `state()`.
---@param saved table<string, neap.Tensor>
---@return self
function Module:load_state(saved)
  state.restore(plan_load, self, saved)
  return self
end
state.planners[Module.load_state] = plan_load

---@param training boolean?  default true
---@return self
function Module:train(training)
  check.method(is_module(self), "train")
  self.training = training ~= false
  walk(self, function(value)
    if is_module(value) then value.training = self.training end
  end)
  return self
end

---@return self
function Module:eval()
  check.method(is_module(self), "eval")
  return self:train(false)
end

--- Converts all of the tensors or none. Their userdata stay the same, so a table of parameters or an optimizer follows.
---@param module neap.Module
---@param name string  the method
---@param convert fun(t: neap.Tensor): neap.Tensor
local function convert_tensors(module, name, convert)
  local copies, moves = {}, {}
  walk_tensors(module, function(t)
    local id = core.identity(t)
    copies[id] = copies[id] or convert(t)
    if copies[id] ~= t then moves[t] = copies[id] end
  end)
  if next(moves) then check.not_freezing(name, "convert the module first") end
  for t, copy in pairs(moves) do
    core.rebind(t, copy)
  end
end

---@param device neap.Device
---@return self
function Module:to(device)
  check.method(is_module(self), "to")
  convert_tensors(self, "to", function(t)
    return t:to(device)
  end)
  return self
end

--- Converts the float tensors, buffers included.
---@param dtype neap.Dtype
---@return self
function Module:cast(dtype)
  check.method(is_module(self), "cast")
  check.float_dtype(dtype, "cast", "'dtype'")
  convert_tensors(self, "cast", function(t)
    return t:dtype():find "float" and t:cast(dtype) or t
  end)
  return self
end

return Module
