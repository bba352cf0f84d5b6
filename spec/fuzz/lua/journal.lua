-- The calls of the episode under way, in a file that outlives a crash.
local dice = require "spec.fuzz.lua.dice"
local neap = require "neap"

local journal = {}

local file = assert(io.open("journal", "w"))

function journal.begin(seed)
  file:close()
  file = assert(io.open("journal", "w"))
  file:setvbuf "line"
  file:write("seed ", seed, "\n")
end

local function tensor_text(t) return ("%s(%s %s)"):format(t:dtype(), t:device(), table.concat(t:shape(), "x")) end

-- It runs no metamethod, since they may do anything.
local function text_of(value, depth)
  if type(value) == "string" then return (("%q"):format(value:sub(1, 30)):gsub("[^ -~]", "?")) end
  if neap.is_tensor(value) then
    local alive, text = pcall(tensor_text, value)
    return alive and text or "freed"
  end
  if type(value) == "number" or type(value) == "boolean" or type(value) == "cdata" then return tostring(value) end
  if type(value) ~= "table" then return type(getmetatable(value)) == "string" and getmetatable(value) or type(value) end
  if depth > 2 or getmetatable(value) then return getmetatable(value) and "object" or "table" end
  local parts = {}
  for i, key in ipairs(dice.keys(value)) do
    parts[i] = i <= 10 and (key == i and "" or text_of(key) .. " = ") .. text_of(value[key], depth + 1) or nil
  end
  return "{" .. table.concat(parts, ", ") .. "}"
end

-- Returns the line.
function journal.note(depth, name, args)
  local parts = {}
  for i = 1, args.n do
    parts[i] = text_of(args[i], 1)
  end
  local line = ("%s(%s)"):format(name, table.concat(parts, ", "))
  file:write(("  "):rep(depth), line, "\n")
  return line
end

return journal
