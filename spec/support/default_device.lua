-- Returns a function that makes a device the default of every constructor.
local neap = require "neap"

-- The argument that holds the options.
local PLACES = { tensor = 2, concat_builder = 2, list = 1, list_decode = 2 }
for _, op in ipairs(neap.ops()) do
  local positional, makes = 0, false
  for _, param in ipairs(op.params) do
    positional = positional + (param.named and 0 or 1)
    makes = makes or param.named and param.name == "device"
  end
  if makes and op.params[1].kind ~= "tensor" then PLACES[op.name] = positional + 1 end
end

return function(device, unpack)
  local range = neap.range
  local function with_default(make, place)
    return function(...)
      local args, options = { ... }, { device = device }
      -- As in range(1, 5, { dtype = d }).
      local at = make == range and type(args[3]) == "table" and 3 or place
      if type(args[at]) ~= "table" and args[at] ~= nil then return make(...) end
      for key, value in pairs(args[at] or {}) do
        options[key] = value
      end
      args[at] = options
      return make(unpack(args, 1, math.max(select("#", ...), at)))
    end
  end
  for name, place in pairs(PLACES) do
    neap[name] = with_default(neap[name], place)
  end
  for class, place in pairs { Linear = 4, LayerNorm = 3 } do
    neap.nn[class].init = with_default(neap.nn[class].init, place)
  end
end
