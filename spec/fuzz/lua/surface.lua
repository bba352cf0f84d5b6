-- What the fuzzer may call: the functions and methods of the reference, so that new ones are covered by themselves.
local reference = require "reference"

local surface = { entries = {}, makers = {} }

-- These do harm by design. Memory that is lent properly, and then revoked, comes from values.lua.
local LEFT_OUT = { ["neap.withhold"] = 1, ["thread.sleep"] = 1, ["pointer.wrap"] = 1, ["pointer.address"] = 1 }

-- Nil for a method.
function surface.function_of(entry)
  local root, rest = entry.path:match "^(%l+)%.(.*)$"
  local found = root and require(root == "neap" and root or "neap." .. root)
  for name in (rest or ""):gmatch "[^.]+" do
    found = found[name]
  end
  return found
end

-- Of its first result, if that is an object.
function surface.class_of(entry) return (entry.result or ""):match "^%u%a*" end

for _, entry in ipairs(reference.entries) do
  if entry.params and not LEFT_OUT[entry.path] then
    table.insert(surface.entries, entry)
    local class = surface.class_of(entry)
    if class and class ~= entry.owner then
      surface.makers[class] = surface.makers[class] or {}
      table.insert(surface.makers[class], entry)
    end
  end
end

return surface
