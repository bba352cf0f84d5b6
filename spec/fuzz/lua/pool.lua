-- The values that an episode has made so far, by the name of their type.
local dice = require "spec.fuzz.lua.dice"
local neap = require "neap"

local pool = {}

-- A view of more may be right to take for ever.
local MOST_ELEMENTS = 2 ^ 14

local by_type, all = {}, {}

function pool.clear()
  by_type, all = {}, {}
end

local function is_huge(value)
  local alive, count = pcall(neap.numel, value)
  return alive and count > MOST_ELEMENTS or type(value) == "string" and #value > MOST_ELEMENTS
end

-- Objects that are tables have only the `declared` type to go by.
function pool.add(value, declared)
  if type(value) == "number" or type(value) == "boolean" or type(value) == "nil" or is_huge(value) then return value end
  local meta = getmetatable(value)
  local name = type(meta) == "string" and meta:match "^neap%.(.*)" or type(value) == "table" and meta and declared
  name = name or type(value)
  by_type[name] = by_type[name] or {}
  table.insert(by_type[name], value)
  all[#all + 1] = value
  return value
end

-- `age` 0 is the newest. Without one, newer values are likelier.
function pool.get(name, age)
  local found = by_type[name] or {}
  return found[#found - (age or math.floor(#found * math.random() ^ 3))]
end

function pool.any() return dice.pick(all) end

return pool
