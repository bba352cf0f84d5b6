-- The reference's examples, as a source of calls that work. Each call of theirs goes through `examples.intercept`.
local attempt = require "spec.fuzz.lua.attempt"
local dice = require "spec.fuzz.lua.dice"
local surface = require "spec.fuzz.lua.surface"

local examples = {}

local function intercepted(name, fn, class)
  return function(...) return examples.intercept(name, fn, attempt.pack(...), class) end
end

local watched_neap = setmetatable({}, { __index = require "neap" })
local class_by_method = {}
for _, entry in ipairs(surface.entries) do
  if entry.path:find "^neap%." then
    local owner = watched_neap
    for name in entry.owner:gmatch "%.([^.]+)" do
      rawset(owner, name, rawget(owner, name) or setmetatable({}, { __index = owner[name] }))
      owner = owner[name]
    end
    owner[entry.name] = intercepted(entry.path, surface.function_of(entry), surface.class_of(entry))
  elseif entry.path:find ":" and surface.class_of(entry) ~= entry.owner then
    class_by_method[entry.name] = surface.class_of(entry)
  end
end

local function method(object, name)
  local function call(...) return object[name](object, ...) end
  if type(object) == "string" or io.type(object) then return call end
  return intercepted(":" .. name, call, class_by_method[name])
end

-- The length of the expression that ends `code`, such as `neap.ones { 2 }:sum()`.
local function receiver_length(code)
  local reversed, at = code:reverse(), 1
  repeat
    local before = at
    for _, piece in ipairs { "^%b)(()", "^%b][()", "^%b}{ ()", '^%b"" ()', "^[%w_]+[.:]()" } do
      at = reversed:match(piece, at) or at
    end
  until at == before
  return reversed:match("^[%w_]*()", at) - 1
end

-- Turns `x:f(y)` into `method(x, "f")(y)`.
local function with_methods_watched(code)
  local before, name, after = code:match '^(.-):([%w_]+)( ?[({"].*)$'
  if not before or before:find "function %w+$" then return code end
  local length = receiver_length(before)
  local head, receiver = before:sub(1, -length - 1), before:sub(-length)
  return with_methods_watched(("%smethod(%s, %q)%s"):format(head, receiver, name, after))
end

local environment = setmetatable({
  neap = watched_neap,
  method = method,
  os = { tmpname = function() return dice.pick { "a", "b" } end, remove = type, time = function() return 1 end },
}, { __index = _G })

local programs = {}
for _, entry in ipairs(surface.entries) do
  local lines = {}
  for i, line in ipairs(entry.example) do
    lines[i] = with_methods_watched((line:gsub("^(.*) %-%-> .*$", "local _ = %1")))
  end
  programs[entry] = assert(load(table.concat(lines, "\n"), "=example", "t", environment))
end

-- What is done to its calls may well make it fail.
function examples.run(entry) pcall(programs[entry]) end

return examples
