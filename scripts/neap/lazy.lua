-- Stand-ins for parts of the library that load at their first use. Loading all of it would slow the start of every
-- script, and leave more for each collection to walk.
local lazy = {}

--- For a module that is one function.
---@param module string
---@return function
function lazy.call(module)
  return function(...)
    return require(module)(...)
  end
end

--- For a module that is a table of functions.
---@param module string
---@param names string[]
---@return any
function lazy.functions(module, names)
  local functions = {}
  for _, name in ipairs(names) do
    functions[name] = function(...)
      return require(module)[name](...)
    end
  end
  return functions
end

--- For a module that is a table of classes. Adds them to `target`.
---@param target table
---@param module string
---@param names string[]
function lazy.classes(target, module, names)
  local name_of = {}
  local function class_of(stand_in)
    return require(module)[name_of[stand_in]]
  end
  local forwarding = {
    is_class = true,
    __index = function(stand_in, key)
      return class_of(stand_in)[key]
    end,
    __newindex = function(stand_in, key, value)
      class_of(stand_in)[key] = value
    end,
    __call = function(stand_in, ...)
      return class_of(stand_in)(...)
    end,
  }
  for _, name in ipairs(names) do
    target[name] = setmetatable({}, forwarding)
    name_of[target[name]] = name
  end
end

return lazy
