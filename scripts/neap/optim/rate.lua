-- The learning rate as part of a load.
local core = require "neap.core"
local state = require "neap.state"

--- Plans `opt.lr = rate`. An optimizer of neap's also holds its rate in a tensor, and filling that can fail.
---@param load neap.Load
---@param opt table
---@param rate number  from 0
return function(load, opt, rate)
  local live = rawget(opt, "live_rate")
  if live then state.plan_copies(load, { lr = live }, { lr = core.tensor(rate, { dtype = "float64" }) }) end
  state.plan_field(load, opt, live and "rate" or "lr", rate)
end
