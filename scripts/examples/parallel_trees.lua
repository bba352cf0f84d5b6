-- Boosts trees in several processes, each of which holds only its share of the rows. They tell Fashion-MNIST's shirts
-- from its other clothes.
-- Usage: mpirun -n 2 neap parallel_trees.lua [FOLDER]    (without mpirun it is one process, with the same result)
package.path = (arg[0]:match "^.*/" or "") .. "?.lua;" .. package.path
local dist = require "neap.dist"
local load_fashion = require "fashion_data"
local neap = require "neap"

local FOLDER, SHIRT = arg[1], 7

---@param name string
---@return neap.Tensor x, neap.Tensor y
local function own_share(name)
  local images, labels = load_fashion(FOLDER, name, "cpu")
  local first = math.floor((dist.rank() - 1) * #labels / dist.size()) + 1
  local last = math.floor(dist.rank() * #labels / dist.size())
  return images:slice(1, first, last):flatten(2):clone(), labels:slice(1, first, last):eq(SHIRT)
end

local x, y = own_share "train"
local test_x, test_y = own_share "t10k"
local model, history = neap.boost.train(x, y, {
  objective = "binary",
  rounds = 40,
  bins = 32,
  subsample = 0.8,
  seed = 1,
  validation = { test_x, test_y },
  distributed = true,
})

local counts = dist.all_reduce(neap.tensor { model:predict(test_x):gt(0.5):eq(test_y):sum():item(), #test_y })
if dist.rank() == 1 then
  print(("test loss: %.7g"):format(history.validation[history.rounds]))
  print(("test accuracy: %.4f"):format(counts[1] / counts[2]))
end
