-- neap.batches: one pass over a data set.
local check = require "neap.check"
local ops = require("neap.ops").tensor
local unpack = require("neap.compat").unpack

---@param tensors neap.Tensor[]
---@return integer
local function count_rows(tensors)
  check.that(type(tensors) == "table" and tensors[1], "batches", "'tensors'", "an array of tensors", tensors)
  check.array(tensors, "batches", "'tensors'")
  for i, t in ipairs(tensors) do
    check.that(check.is_tensor(t) and t:ndim() > 0, "batches", "item " .. i, "a tensor with rows", t)
    if #t ~= #tensors[1] then check.fail("batches: tensor %d has %d rows, but tensor 1 has %d", i, #t, #tensors[1]) end
  end
  return #tensors[1]
end

--- An iterator that gives a copy of the same `size` rows of each tensor.
---@param tensors neap.Tensor|neap.Tensor[]
---@param options { size: integer?, shuffle: boolean?, drop_last: boolean? }?
---@return fun(): ...: neap.Tensor
return function(tensors, options)
  local settings = check.options(options, { size = 1, shuffle = false, drop_last = false }, "batches")
  check.count(settings.size, 1, "batches", "'size'")
  local sources = check.is_tensor(tensors) and { tensors } or tensors
  local rows = count_rows(sources)
  local last_row = settings.drop_last and rows - rows % settings.size or rows
  -- Kept, because the iterator may outlive the scope that it was made in.
  local order = settings.shuffle and ops.randperm(rows, { device = sources[1]:device() }):keep()
  local taken = 0
  return function()
    if taken == last_row then return end
    local last = math.min(taken + settings.size, last_row)
    local chosen, batch = order and order:slice(1, taken + 1, last), {}
    for i, t in ipairs(sources) do
      batch[i] = chosen and t:index_select(1, chosen:to(t:device())) or t:slice(1, taken + 1, last):clone()
    end
    taken = last
    return unpack(batch)
  end
end
