-- Trains the Fashion-MNIST MLP in several processes, each of which takes its share of every batch.
-- Usage: mpirun -n 2 neap data_parallel.lua [FOLDER]    (without mpirun it is one process, with the same result)
package.path = (arg[0]:match "^.*/" or "") .. "?.lua;" .. package.path
local dist = require "neap.dist"
local load_fashion = require "fashion_data"
local neap = require "neap"
local nn, optim = neap.nn, neap.optim

local FOLDER = arg[1]
local EPOCHS, BATCH_SIZE, LEARNING_RATE = 4, 256, 0.1
local rank, size = dist.rank(), dist.size()
assert(size <= BATCH_SIZE, "there are more ranks than rows in a batch")

local images, labels = load_fashion(FOLDER, "train", "cpu")

neap.seed(1) -- the same on every rank, so that all shuffle alike
local model = nn.Sequential { nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10) }
local params = dist.broadcast(model:parameters())
local opt = optim.SGD(params, { lr = LEARNING_RATE, momentum = 0.9 })

local first, last = math.floor((rank - 1) * BATCH_SIZE / size) + 1, math.floor(rank * BATCH_SIZE / size)
-- Shares may differ by a row, so each is weighted and they are summed. With equal shares, "mean" does the same.
local weight = (last - first + 1) / BATCH_SIZE

local train = neap.compile(function(rows)
  local x, y = images:index_select(1, rows), labels:index_select(1, rows)
  local grads, loss = neap.grad(params, function()
    return nn.cross_entropy(model(x / 255), y) * weight
  end)
  dist.all_reduce { grads = grads, loss = loss }
  opt:step(grads)
  return loss
end)

local all_rows = neap.range(1, #images, { dtype = "int64" })
local steps_per_epoch, step = math.floor(#images / BATCH_SIZE), 0
for epoch = 1, EPOCHS do
  local bar = rank == 1 and neap.progress(steps_per_epoch, ("epoch %d/%d"):format(epoch, EPOCHS))
  for rows in neap.batches(all_rows, { size = BATCH_SIZE, shuffle = true, drop_last = true }) do
    opt.lr = LEARNING_RATE * (1 - step / (EPOCHS * steps_per_epoch))
    local loss = train(rows:slice(1, first, last))
    step = step + 1
    if bar then bar:step(("loss %.4f"):format(loss:item())) end
  end
end

if rank == 1 then
  local test_images, test_labels = load_fashion(FOLDER, "t10k", "cpu")
  local logits = model(test_images / 255)
  print(("test loss: %.7g"):format(nn.cross_entropy(logits, test_labels):item()))
  print(("test accuracy: %.4f"):format(logits:argmax(2):eq(test_labels):sum():item() / #test_labels))
end
