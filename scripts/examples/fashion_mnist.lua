-- Trains a small MLP to tell ten kinds of clothing apart.
-- Usage: neap fashion_mnist.lua [FOLDER]    (by default, where Debian's dataset-fashion-mnist puts the files)
package.path = (arg[0]:match "^.*/" or "") .. "?.lua;" .. package.path
local load_fashion = require "fashion_data"
local neap = require "neap"
local nn, optim = neap.nn, neap.optim

local FOLDER = arg[1]
local EPOCHS, BATCH_SIZE, LEARNING_RATE = 6, 64, 2e-3
local has_gpu, why_not = neap.cuda.available()
local DEVICE = has_gpu and "cuda" or "cpu"

local images, labels = load_fashion(FOLDER, "train", DEVICE)
local test_images, test_labels = load_fashion(FOLDER, "t10k", DEVICE)

neap.seed(1)
local model = nn.Sequential { nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10) }:to(DEVICE)
local params = model:parameters()
local opt = optim.Adam(params)
print(model)
if has_gpu then
  print(("training on the GPU (%s)"):format(neap.cuda.name()))
else
  print(("training on the CPU (%s, %d threads): %s"):format(neap.cpu(), neap.threads(), why_not))
end
io.stdout:flush()

local train = neap.compile(function(x, y)
  local grads, loss = neap.grad(params, function()
    return nn.cross_entropy(model(x / 255), y)
  end)
  opt:step(grads)
  return loss
end)

local steps_per_epoch, step = math.ceil(#images / BATCH_SIZE), 0
for epoch = 1, EPOCHS do
  local bar = neap.progress(steps_per_epoch, ("epoch %d/%d"):format(epoch, EPOCHS))
  local total_loss, batches = 0, 0
  for x, y in neap.batches({ images, labels }, { size = BATCH_SIZE, shuffle = true }) do
    opt.lr = LEARNING_RATE * (1 - step / (EPOCHS * steps_per_epoch))
    local loss = train(x, y)
    step, total_loss, batches = step + 1, total_loss + loss:item(), batches + 1
    bar:step(("loss %.4f"):format(total_loss / batches))
  end
end

local correct = model(test_images / 255):argmax(2):eq(test_labels):sum():item()
print(("test accuracy: %.4f"):format(correct / #test_labels))
