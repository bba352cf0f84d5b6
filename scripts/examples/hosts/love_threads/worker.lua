-- Rolls pairs of dice in a Lua state of its own, and adds how often each total came up.
local neap = require "neap"

local seed, batches, rolls = ...
local totals = neap.lookup "totals" --[[@as neap.Accumulator]]
local partitions, ones = neap.zeros({ rolls }, { dtype = "int32" }), neap.ones { rolls }

neap.seed(seed)
for _ = 1, batches do
  local total = neap.randint(1, 6, { rolls, 2 }):sum(2)
  totals:add(totals:stamp(), partitions, neap.stack({ total, total:zeros_like() }, 2), ones, ones)
end
