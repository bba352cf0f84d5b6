-- Seeded choices.
local dice = {}

function dice.chance(probability) return math.random() < probability end

function dice.pick(choices) return choices[math.random(math.max(#choices, 1))] end

-- `pairs` has another order in each process.
function dice.keys(t)
  local keys = {}
  for key in next, t do
    keys[#keys + 1] = (type(key) == "string" or type(key) == "number") and key or nil
  end
  table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
  return keys
end

return dice
