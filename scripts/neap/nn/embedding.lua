-- Modules that look rows up by id. Ids start at 1.
local Module = require "neap.nn.module"
local check = require "neap.check"
local core = require "neap.core"
local ops = require "neap.ops"
local weights = require "neap.nn.weights"
local unpack = require("neap.compat").unpack

local tensor, functions = ops.tensor, ops.nn

---@alias neap.Ids neap.Tensor|table

local Lookup = Module:extend()

---@param name string
---@param count integer
---@param size integer
---@param settings table
---@param place neap.MakeOptions
function Lookup:set_up(name, count, size, settings, place)
  check.count(count, 1, name, "'count'")
  check.count(size, 1, name, "'size'")
  local padding = settings.padding_idx
  if padding ~= nil then
    local ok = type(padding) == "number" and padding % 1 == 0 and padding ~= 0 and math.abs(padding) <= count
    check.that(ok, name, "'padding_idx'", ("in 1..%d (positions start at 1)"):format(count), padding)
    self.padding_idx = padding < 0 and count + 1 + padding or padding
  end
  self.weight = weights.normal({ count, size }, 1, place)
  if padding then self.weight:select(1, padding):fill_(0) end
end

--- True at each id but the padding's, with a last dimension of 1 so that it broadcasts over rows.
---@param ids neap.Ids
---@return neap.Tensor
function Lookup:is_real(ids)
  if not check.is_tensor(ids) then ids = core.tensor(ids, { dtype = "int64", device = self.weight:device() }) end
  return ids:cast("int64"):ne(self.padding_idx):unsqueeze(-1)
end

---@return string
function Lookup:describe()
  return ("%s(%s)"):format(self.name, table.concat(self.weight:shape(), ", "))
end

local Embedding = Lookup:extend "Embedding"

--- The row of `padding_idx` starts as zeros, and gets no gradient.
---@param count integer
---@param size integer
---@param options { padding_idx: integer?, dtype: neap.Dtype?, device: neap.Device? }?
function Embedding:init(count, size, options)
  self:set_up("Embedding", count, size, weights.options(options, { padding_idx = check.UNSET }, "Embedding"))
end

---@param ids neap.Ids
---@return neap.Tensor  the shape of `ids`, then the size
function Embedding:forward(ids)
  local rows = functions.embedding(ids, self.weight)
  return self.padding_idx and tensor.where(self:is_real(ids), rows, rows:detach()) or rows
end

local EmbeddingBag = Lookup:extend "EmbeddingBag"

--- An id of `padding_idx` is left out of its bag.
---@param count integer
---@param size integer
---@param options { mode: "mean"|"sum"?, padding_idx: integer?, dtype: neap.Dtype?, device: neap.Device? }?
function EmbeddingBag:init(count, size, options)
  local settings, place = weights.options(options, { mode = "mean", padding_idx = check.UNSET }, "EmbeddingBag")
  check.choice(settings.mode, { "mean", "sum" }, "EmbeddingBag", "'mode'")
  self.mode = settings.mode
  self:set_up("EmbeddingBag", count, size, settings, place)
end

--- Sums by bag what has been worked out for each id, by treating those rows as a table of their own.
---@param rows neap.Tensor  the shape of the ids, then a size
---@param offsets neap.Ids?
---@return neap.Tensor
local function sum_bags(rows, offsets)
  if rows:ndim() == 3 and offsets == nil then return rows:sum(2) end
  local shape, flat = rows:shape(), rows:flatten(1, -2)
  shape[#shape] = nil
  local places = tensor.range(1, #flat, 1, { dtype = "int64", device = rows:device() }):reshape(shape)
  return functions.embedding_bag(places, flat, offsets, { mode = "sum" })
end

---@param ids neap.Ids  a matrix with a bag in each row, or a vector
---@param offsets neap.Ids?  where each bag starts in a vector of ids
---@param per_sample_weights neap.Tensor?  a factor for each id, in the mode "sum"
---@return neap.Tensor  shape {bags, size}
function EmbeddingBag:forward(ids, offsets, per_sample_weights)
  if not (self.padding_idx or per_sample_weights) then
    return functions.embedding_bag(ids, self.weight, offsets, { mode = self.mode })
  end
  local rows = functions.embedding(ids, self.weight)
  if per_sample_weights then
    if self.mode ~= "sum" then check.fail "EmbeddingBag: 'per_sample_weights' needs the mode 'sum'" end
    check.shape(
      per_sample_weights,
      "EmbeddingBag",
      "'per_sample_weights'",
      { unpack(rows:shape(), 1, rows:ndim() - 1) }
    )
    rows = rows * per_sample_weights:unsqueeze(-1)
  end
  if not self.padding_idx then return sum_bags(rows, offsets) end
  local is_real = self:is_real(ids)
  local sums = sum_bags(tensor.where(is_real, rows, 0), offsets)
  if self.mode == "sum" then return sums end
  return (sums / sum_bags(is_real:cast "float32", offsets):maximum(1)):cast(sums:dtype())
end

return { Embedding = Embedding, EmbeddingBag = EmbeddingBag }
