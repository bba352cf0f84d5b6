-- Trains a small convolutional network to tell ten kinds of clothing apart.
-- Usage: neap fashion_cnn.lua [FOLDER [SEED]]    (by default, where Debian's dataset-fashion-mnist puts the files)
package.path = (arg[0]:match "^.*/" or "") .. "?.lua;" .. package.path
local load_fashion = require "fashion_data"
local neap = require "neap"
local nn, optim = neap.nn, neap.optim

local FOLDER, SEED = arg[1], assert(tonumber(arg[2] or 1), "SEED must be a number")
local EPOCHS, BATCH_SIZE, LEARNING_RATE = 2, 64, 1e-2
local DEVICE = neap.cuda.available() and "cuda" or "cpu"

local images, labels = load_fashion(FOLDER, "train", DEVICE)
local test_images, test_labels = load_fashion(FOLDER, "t10k", DEVICE)

--- Pooling comes first, so that the norm and the activation have a quarter of the pixels.
---@param inputs integer
---@param outputs integer
---@return neap.Module
local function block(inputs, outputs)
  local convolution = nn.Conv2d(inputs, outputs, 3, { padding = 1, bias = false })
  return nn.Sequential { convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU() }
end

neap.seed(SEED)
local model = nn.Sequential {
  block(1, 8),
  block(8, 32),
  nn.Flatten(),
  nn.Linear(32 * 7 * 7, 64, { bias = false }),
  nn.BatchNorm1d(64),
  nn.ReLU(),
  nn.Linear(64, 10),
}:to(DEVICE)
local params = model:parameters()
local opt = optim.AdamW(params)
local steps_per_epoch = math.floor(#images / BATCH_SIZE)
local rise_and_fall = { pct_start = 0.15, anneal_strategy = "linear" }
local schedule = optim.lr_scheduler.OneCycleLR(opt, LEARNING_RATE, EPOCHS * steps_per_epoch, rise_and_fall)
print(model)
print("training on " .. DEVICE)
io.stdout:flush()

local train = neap.compile(function(x, y)
  local grads, loss = neap.grad(params, function()
    return nn.cross_entropy(model(x / 255), y)
  end)
  opt:step(grads)
  schedule:step()
  return loss
end)

for epoch = 1, EPOCHS do
  local bar = neap.progress(steps_per_epoch, ("epoch %d/%d"):format(epoch, EPOCHS))
  local total_loss, batches = 0, 0
  for x, y in neap.batches({ images, labels }, { size = BATCH_SIZE, shuffle = true, drop_last = true }) do
    total_loss, batches = total_loss + train(x, y):item(), batches + 1
    bar:step(("loss %.4f"):format(total_loss / batches))
  end
end

model:eval()
local correct = 0
for x, y in neap.batches({ test_images, test_labels }, { size = BATCH_SIZE }) do
  correct = correct + model(x / 255):argmax(2):eq(y):sum():item()
end
print(("test accuracy: %.4f"):format(correct / #test_labels))
