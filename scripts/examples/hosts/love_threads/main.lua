-- love.thread workers that share an accumulator. A channel cannot carry neap's objects, so they meet by name.
-- Usage: love love_threads
local love = require "love"
local neap = require "neap"

local WORKERS, BATCHES, ROLLS = 3, 20, 6000

local totals = neap.publish("totals", neap.accumulator())

local workers = {}
for i = 1, WORKERS do
  workers[i] = love.thread.newThread "worker.lua"
  workers[i]:start(i, BATCHES, ROLLS)
end
for _, worker in ipairs(workers) do
  worker:wait()
  assert(not worker:getError(), worker:getError())
end

local summary = totals:flush(0, 1)
local counts = summary.gradients
for i = 1, #counts do
  print(("%2d %s"):format(summary.feature_ids:get(i, 1), ("#"):rep(math.floor(counts[i] / 2000 + 0.5))))
end
print(("%d rolls in %d batches"):format(counts:sum():item(), summary.num_updates))
love.event.quit()
