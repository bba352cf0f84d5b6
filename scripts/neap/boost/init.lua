-- neap.boost: boosted trees.
local core = require "neap.core"
local lazy = require "neap.lazy"

---@alias neap.Train fun(x: neap.Tensor, y: neap.Tensor, options: neap.BoostOptions?): neap.Forest, neap.BoostHistory

local boost = {
  train = lazy.call "neap.boost.train" --[[@as neap.Train]],
  load = core.load_forest,
  decode = core.decode_forest,
}

return boost
