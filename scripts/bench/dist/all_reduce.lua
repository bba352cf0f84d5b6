-- Times dist.all_reduce on the sizes of all_reduce.c, and on the MLP's four tensors. Start it with mpirun.
local dist = require "neap.dist"
local neap = require "neap"

local ROUNDS = 9

---@param label string
---@param tensors neap.Tree
---@param count integer  of their elements
local function time(label, tensors, count)
  local calls, best = 2 + math.floor(2 ^ 24 / (count + 2000)), math.huge
  for _ = 1, ROUNDS do
    dist.barrier()
    local start = neap.now()
    for _ = 1, calls do
      dist.all_reduce(tensors)
    end
    best = math.min(best, (neap.now() - start) / calls)
  end
  if dist.rank() == 1 then print(("%18s: %9.2f us"):format(label, best * 1e6)) end
end

for _, count in ipairs { 1, 1024, 32768, 203530, 16777216 } do
  time(count .. " elements", neap.zeros { count }, count)
end
local zeros = neap.zeros
time("four scalars", { a = zeros {}, b = zeros {}, c = zeros {}, d = zeros {} }, 4)
time("the MLP", { w1 = zeros { 256, 784 }, b1 = zeros { 256 }, w2 = zeros { 10, 256 }, b2 = zeros { 10 } }, 203530)
