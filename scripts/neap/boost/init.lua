-- neap.boost: boosted trees.
local core = require "neap.core"

local boost = {
  load = core.load_forest,
  decode = core.decode_forest,
}

return boost
