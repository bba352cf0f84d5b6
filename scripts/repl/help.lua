-- The answer to `?name`, from the reference.
local inspect = require "repl.inspect"
local neap = require "neap"
local reference = require "reference"
local screen = require "repl.screen"

local OVERVIEW = [[
Type Lua. An expression prints its value, which is then in _; a last ; hides it.
The module is in the global neap, and locals last for the session.

  ?neap.roll  ?t.sum  ?nn.Linear   signature, meaning and an example
  ?neap  ?neap.nn  ?value          what it holds
  ?pool                            the names that have this word
  %time CODE                       how long it takes
  neap.show(t)  neap.plot(values)  an image or a heat map; a curve
  Tab                              completes a name, a field or a method
  Up, Down, Ctrl-R                 history
  Ctrl-C                           stops what is running, or drops the entry
  Ctrl-D                           leaves]]

---@param entry reference.Entry
---@return string
local function page(entry)
  local parts = { screen.wrap(reference.signature(entry), "", "    "), screen.wrap(entry.meaning, "  ") }
  if entry.is_tensor_method then parts[1] = ("%s\n  also a method: t:%s"):format(parts[1], entry.name) end
  local members = {}
  for i, member in ipairs(reference.members(entry.path)) do
    members[i] = member.name
  end
  table.sort(members)
  parts[#parts + 1] = #members > 0 and screen.wrap(table.concat(members, " "), "  ") or nil
  parts[#parts + 1] = #entry.example > 0 and "    " .. table.concat(entry.example, "\n    ") or nil
  return table.concat(parts, "\n\n")
end

--- The class that has the most members, of those whose members the value all has.
---@param value any
---@return reference.Entry?
local function class_of(value)
  local best, most = nil, 0
  for _, class in ipairs(debug.getmetatable(value) and reference.entries or {}) do
    local members = class.kind == "class" and reference.members(class.path) or {}
    local has_all, is_neaps = true, type(value) == "userdata"
    for _, member in ipairs(members) do
      local field = inspect.field(value, member.name)
      has_all, is_neaps = has_all and field ~= nil, is_neaps or inspect.is_library_function(field)
    end
    if has_all and is_neaps and #members > most then
      best, most = class, #members
    end
  end
  return best
end

--- The entry of a function, class or table of the module, under whatever name the user has it.
---@param value any
---@return reference.Entry?
local function entry_holding(value)
  if type(value) ~= "function" and type(value) ~= "table" then return nil end
  local roots = { neap = neap }
  for _, name in ipairs { "thread", "pointer", "dist" } do
    roots[name] = package.loaded["neap." .. name]
  end
  for _, entry in ipairs(reference.entries) do
    local held = roots
    for key in entry.path:gmatch "[^.]+" do
      held = type(held) == "table" and rawget(held, key) or nil
    end
    if rawequal(held, value) then return entry end
  end
end

---@param path string
---@param value any
---@return reference.Entry?
local function entry_of(path, value)
  local owner_path, name = path:match "^(.*)[.:]([%w_]+)$"
  local owner_class = owner_path and class_of(inspect.resolve(owner_path))
  local found = entry_holding(value) or owner_class and reference.member(owner_class.path, name)
  if found then return found end
  local class = class_of(value)
  local class_name = class and class.path == "Module" and inspect.field(value, "name")
  return type(class_name) == "string" and reference.member("neap.nn", class_name) or class
end

---@param path string
---@param value any
---@return string
local function undocumented(path, value)
  local info = type(value) == "function" and debug.getinfo(value, "Su")
  if not info or info.what == "C" then return ("%s is a %s, with no help."):format(path, type(value)) end
  local params = {}
  for i = 1, info.nparams do
    params[i] = debug.getlocal(value, i) or "?"
  end
  params[#params + 1] = info.isvararg and "..." or nil
  return ("%s(%s)\n\n  Defined at %s:%d."):format(path, table.concat(params, ", "), info.short_src, info.linedefined)
end

--- For a question that names no value: the entries whose path ends in it, or in its last name, or has that name in it.
---@param question string
---@return reference.Entry[]
local function search(question)
  local ending, name = "." .. question:gsub(":", "."), question:match "[^.:]*$"
  local tests = {
    function(entry)
      return ("." .. entry.path:gsub(":", ".")):sub(-#ending) == ending
    end,
    function(entry)
      return entry.name == name
    end,
    function(entry)
      return name ~= "" and entry.name:lower():find(name:lower(), 1, true)
    end,
  }
  local found = {}
  for _, test in ipairs(tests) do
    for _, entry in ipairs(reference.entries) do
      found[#found + 1] = test(entry) and entry or nil
    end
    if #found > 0 then break end
  end
  return found
end

---@param question string
---@return string
return function(question)
  if question == "" then return OVERVIEW end
  local path = question:gsub("%s*%b()$", "")
  local value = inspect.resolve(path)
  local entry = value ~= nil and entry_of(path, value)
  if value ~= nil then return entry and page(entry) or undocumented(path, value) end
  local found, paths = search(path), {}
  if #found == 1 then return page(found[1]) end
  for i, match in ipairs(found) do
    paths[i] = match.path
  end
  return #found > 0 and screen.columns(paths) or ("No help for %s. ?neap lists the functions."):format(question)
end
