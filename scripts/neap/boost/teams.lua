-- What training does differently alone and with other ranks.
local core = require "neap.core"
local together = require "neap.together"

---@class neap.BoostTeam
---@field guard fun(work: function, ...: any): ...: any  runs what may raise, and makes no collective call
---@field add_up fun(sum: neap.Tensor): number

---@type table<string, neap.BoostTeam>
return {
  alone = {
    guard = function(work, ...)
      return work(...)
    end,
    add_up = function(sum)
      return sum:item()
    end,
  },
  all_ranks = {
    guard = function(work, ...)
      return together("boost.train", work, ...)
    end,
    add_up = function(sum)
      core.all_reduce(sum, false)
      return sum:item()
    end,
  },
}
