-- nn.LSTM and nn.GRU.
local Module = require "neap.nn.module"
local check = require "neap.check"
local ops = require "neap.ops"
local weights = require "neap.nn.weights"

local tensor, functions = ops.tensor, ops.nn

--- Layers, directions and time. A subclass has `GATES`, `STATES` (what it carries from step to step, the output
--- first) and `advance(from_input, from_hidden, state)`, which gives the next state.
local Recurrent = Module:extend()

--- How the names of a layer's tensors end.
---@param layer integer
---@param direction integer
---@return string
local function suffix(layer, direction)
  return "_l" .. (layer - 1) .. (direction == 2 and "_reverse" or "")
end

---@class neap.RecurrentOptions: neap.PlaceOptions
---@field num_layers integer?
---@field bias boolean?
---@field batch_first boolean?
---@field dropout number?  between layers
---@field bidirectional boolean?

---@param input_size integer
---@param hidden_size integer
---@param options neap.RecurrentOptions?
function Recurrent:init(input_size, hidden_size, options)
  local name = self.name
  check.count(input_size, 1, name, "'input_size'")
  check.count(hidden_size, 1, name, "'hidden_size'")
  local defaults = { num_layers = 1, bias = true, batch_first = false, dropout = 0, bidirectional = false }
  local settings, place = weights.options(options, defaults, name)
  check.count(settings.num_layers, 1, name, "'num_layers'")
  check.between(settings.dropout, 0, 1, name, "'dropout'")
  self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, settings.num_layers
  self.batch_first, self.dropout = settings.batch_first, settings.dropout
  self.directions = settings.bidirectional and 2 or 1
  local rows, bound = self.GATES * hidden_size, hidden_size ^ -0.5
  for layer = 1, self.num_layers do
    local inputs = layer == 1 and input_size or self.directions * hidden_size
    for direction = 1, self.directions do
      local ending = suffix(layer, direction)
      self["weight_ih" .. ending] = weights.uniform({ rows, inputs }, bound, place)
      self["weight_hh" .. ending] = weights.uniform({ rows, hidden_size }, bound, place)
      self["bias_ih" .. ending] = settings.bias and weights.uniform({ rows }, bound, place) or nil
      self["bias_hh" .. ending] = settings.bias and weights.uniform({ rows }, bound, place) or nil
    end
  end
end

---@param gates neap.Tensor  shape {..., GATES * hidden_size}
---@param i integer
---@return neap.Tensor
function Recurrent:gate(gates, i)
  return gates:slice(-1, (i - 1) * self.hidden_size + 1, i * self.hidden_size)
end

--- One direction of one layer. The input's share of the gates does not depend on the state, so it is one product.
---@param x neap.Tensor
---@param time_dim integer
---@param layer integer
---@param direction integer
---@param state neap.Tensor[]
---@return neap.Tensor output, neap.Tensor[] state
function Recurrent:sweep(x, time_dim, layer, direction, state)
  local ending, length, outputs = suffix(layer, direction), x:size(time_dim), {}
  local from_inputs = functions.linear(x, self["weight_ih" .. ending], self["bias_ih" .. ending])
  local weight, bias = self["weight_hh" .. ending], self["bias_hh" .. ending]
  for step = 1, length do
    local t = direction == 1 and step or length + 1 - step
    state = self:advance(from_inputs:select(time_dim, t), functions.linear(state[1], weight, bias), state)
    outputs[t] = state[1]
  end
  return tensor.stack(outputs, time_dim), state
end

--- Checks the caller's state, or makes one of zeros.
---@param x neap.Tensor
---@param time_dim integer
---@param given neap.Tensor[]?
---@return neap.Tensor[]
function Recurrent:first_state(x, time_dim, given)
  local shape, state = { self.num_layers * self.directions, self.hidden_size }, {}
  if x:ndim() == 3 then table.insert(shape, 2, x:size(3 - time_dim)) end
  for i, what in ipairs(self.STATES) do
    if given then check.shape(given[i], self.name, what, shape) end
    state[i] = given and given[i] or tensor.zeros(shape, { dtype = x:dtype(), device = x:device() })
    if state[i]:dtype() ~= x:dtype() then
      check.fail("%s: %s must be %s like the input, got %s", self.name, what, x:dtype(), state[i]:dtype())
    end
  end
  return state
end

---@param x neap.Tensor
---@param given neap.Tensor[]?
---@return neap.Tensor output, neap.Tensor[] state
function Recurrent:run(x, given)
  local size = self.input_size
  local batched = self.batch_first and { "n", "length", size } or { "length", "n", size }
  check.shape(x, self.name, "the input", batched, { "length", size })
  local time_dim = self.batch_first and x:ndim() == 3 and 2 or 1
  if x:size(time_dim) == 0 then check.fail("%s: an input of shape %s has no steps", self.name, check.shape_text(x)) end
  local first, last = self:first_state(x, time_dim, given), {}
  for i = 1, #first do
    last[i] = {}
  end
  for layer = 1, self.num_layers do
    if layer > 1 and self.training and self.dropout > 0 then x = functions.dropout(x, self.dropout) end
    local outputs = {}
    for direction = 1, self.directions do
      local row, state = (layer - 1) * self.directions + direction, {}
      for i, all in ipairs(first) do
        state[i] = all:select(1, row)
      end
      outputs[direction], state = self:sweep(x, time_dim, layer, direction, state)
      for i, rows in ipairs(last) do
        rows[row] = state[i]
      end
    end
    x = #outputs == 1 and outputs[1] or tensor.cat(outputs, -1)
  end
  for i, rows in ipairs(last) do
    last[i] = tensor.stack(rows)
  end
  return x, last
end

---@return string
function Recurrent:describe()
  return ("%s(%d, %d)"):format(self.name, self.input_size, self.hidden_size)
end

local LSTM = Recurrent:extend "LSTM"
LSTM.GATES, LSTM.STATES = 4, { "'h'", "'c'" }

function LSTM:advance(from_input, from_hidden, state)
  local gates = from_input + from_hidden
  local input, forget = self:gate(gates, 1):sigmoid(), self:gate(gates, 2):sigmoid()
  local candidate, output = self:gate(gates, 3):tanh(), self:gate(gates, 4):sigmoid()
  local cell = forget * state[2] + input * candidate
  return { output * cell:tanh(), cell }
end

---@param x neap.Tensor
---@param state neap.Tensor[]?  `{ h, c }`, each of shape {layers * directions, n, hidden_size}; default zeros
---@return neap.Tensor output, neap.Tensor[] state
function LSTM:forward(x, state)
  check.that(state == nil or type(state) == "table" and #state == 2, self.name, "the state", "{ h, c }", state)
  return self:run(x, state)
end

local GRU = Recurrent:extend "GRU"
GRU.GATES, GRU.STATES = 3, { "'h'" }

function GRU:advance(from_input, from_hidden, state)
  local reset = (self:gate(from_input, 1) + self:gate(from_hidden, 1)):sigmoid()
  local update = (self:gate(from_input, 2) + self:gate(from_hidden, 2)):sigmoid()
  local candidate = (self:gate(from_input, 3) + reset * self:gate(from_hidden, 3)):tanh()
  return { candidate + update * (state[1] - candidate) }
end

---@param x neap.Tensor
---@param h neap.Tensor?  shape {layers * directions, n, hidden_size}; default zeros
---@return neap.Tensor output, neap.Tensor h
function GRU:forward(x, h)
  local output, state = self:run(x, h ~= nil and { h } or nil)
  return output, state[1]
end

return { LSTM = LSTM, GRU = GRU }
