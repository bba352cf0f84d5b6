-- neap.grad and neap.custom_op.
local check = require "neap.check"
local core = require "neap.core"
local tree = require "neap.tree"
local unpack = require("neap.compat").unpack

local is_tensor = check.is_tensor

local gradients = {}

---@param places any  the structure of `wrt`, holding each tensor's place in `grads`
---@param grads neap.Tensor[]
---@return any
local function arrange(places, grads)
  if type(places) == "number" then return grads[places] end
  for key, place in pairs(places) do
    places[key] = grads[place] or arrange(place, grads)
  end
  return places
end

local function finish(places, grads, ...)
  return arrange(places, grads), ...
end

--- Calls `fn(...)`, whose first result is a tensor of one element. Returns that result's gradient, in the
--- structure of `wrt`, and then all that `fn` returned.
---@generic T: neap.Tree
---@param wrt T
---@param fn fun(...: any): ...: any
---@param ... any
---@return T gradient, neap.Tensor result, any ...
function gradients.grad(wrt, fn, ...)
  check.callable(fn, "grad", "'fn'")
  local tensors, place_of = core.new_table(tree.FEW, 0), core.new_table(0, tree.FEW)
  local places = tree.map(wrt, function(t)
    if not place_of[t] then
      tensors[#tensors + 1] = t
      place_of[t] = #tensors
    end
    return place_of[t]
  end, "grad")
  return finish(places, core.grad(tensors, fn, ...))
end

local function pack(...)
  return { n = select("#", ...), ... }
end

--- The runtime knows only the tensors among an op's arguments; this puts the others back around them.
---@param backward function
---@param args { n: integer }  with no tensors in it
---@param places integer[]  where the tensors were
---@return function
local function tensor_rule(backward, args, places)
  return function(grad, output, ...)
    local all = pack(unpack(args, 1, args.n))
    for i, place in ipairs(places) do
      all[place] = select(i, ...)
    end
    local given, grads = pack(backward(grad, output, unpack(all, 1, all.n))), {}
    if given.n < places[#places] or given.n > args.n then
      local message = "custom_op: backward returned %d gradients for %d inputs (return nil for one that has none)"
      check.fail(message, given.n, args.n)
    end
    for i, place in ipairs(places) do
      grads[i] = given[place]
    end
    return unpack(grads, 1, #places)
  end
end

--- An op with a gradient rule of its own. `backward(grad, output, ...)` gets the inputs last, and returns a
--- gradient for each.
---@param definition { forward: fun(...: any): (neap.Tensor), backward: function }
---@return fun(...: any): neap.Tensor
function gradients.custom_op(definition)
  check.options(definition, { forward = pack, backward = pack }, "custom_op")
  local forward, backward = definition and definition.forward, definition and definition.backward
  check.callable(forward, "custom_op", "'forward'")
  check.callable(backward, "custom_op", "'backward'")
  return function(...)
    local args, inputs, places = pack(...), {}, {}
    for place = 1, args.n do
      if is_tensor(args[place]) then
        inputs[#inputs + 1], places[#places + 1] = args[place], place
        args[place] = args[place]:detach()
      end
    end
    local value, extra = forward(unpack(args, 1, args.n))
    if extra ~= nil then check.fail "custom_op: forward must return one tensor, but returned more" end
    for _, place in ipairs(places) do
      args[place] = nil
    end
    return (core.attach_rule(value, inputs, tensor_rule(backward, args, places)))
  end
end

return gradients
