-- nn.Sequential.
local Module = require "neap.nn.module"
local check = require "neap.check"

--- `Sequential { a, b }` runs each module, or plain function, on the result of the one before.
local Sequential = Module:extend "Sequential"

---@param layers (neap.Module|function)[]
function Sequential:init(layers, ...)
  if select("#", ...) > 0 or type(layers) == "table" and getmetatable(layers) then
    check.fail "Sequential: takes one array, as in Sequential { a, b }"
  end
  check.array(layers, "Sequential", "the argument")
  for i, layer in ipairs(layers) do
    check.callable(layer, "Sequential", "item " .. i)
    if type(layer) == "table" and getmetatable(layer).is_class then
      check.fail("Sequential: item %d is the class %s; call it to make a module", i, layer.name)
    end
    self[i] = layer
  end
end

---@param x any
---@return any
function Sequential:forward(x)
  for i = 1, #self do
    x = self[i](x)
  end
  return x
end

return { Sequential = Sequential }
