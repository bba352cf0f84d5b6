-- Trains a small transformer to continue a text, one character at a time, and prints what it then writes.
local neap = require "neap"
local nn, optim = neap.nn, neap.optim

local USAGE = [=[
Usage: neap char_transformer.lua FILE [STEPS [CHECKPOINT]]
FILE is UTF-8 text, best a megabyte or so. STEPS is 2000. Training goes on from CHECKPOINT if that exists, which by
default is the file's name with .checkpoint added, in the current folder.]=]
local CONTEXT, WIDTH, HEADS, LAYERS = 64, 128, 4, 3
local BATCH_SIZE, LEARNING_RATE, WARM_UP_SHARE, MAX_GRADIENT_NORM = 16, 3e-3, 0.05, 1
local STEPS_PER_ROUND, VALIDATION_SHARE, VALIDATION_WINDOWS = 100, 0.1, 128
local SAMPLES, SAMPLE_LENGTH, TEMPERATURE = 3, 200, 0.8
local DEVICE = neap.cuda.available() and "cuda" or "cpu"

---@param message string
local function fail(message)
  io.stderr:write(message, "\n")
  os.exit(1)
end

local path, steps = arg[1], tonumber((arg[2] or "2000"):match "^[1-9]%d*$")
if not (path and steps) or arg[4] then fail(USAGE) end
local checkpoint = arg[3] or path:match "[^/]*$" .. ".checkpoint"

---@return neap.Tensor ids, string[] alphabet  in order of appearance
local function read_characters()
  local file, problem = io.open(path, "rb")
  local text = file and file:read "*a" or fail(problem or path .. " is not a file") --[[@as string]]
  local ids, alphabet, id_of = {}, {}, {}
  for character in text:gmatch ".[\x80-\xbf]*" do
    if not id_of[character] then
      local lead = character:byte()
      local bytes = lead < 0x80 and 1 or lead >= 0xf0 and 4 or lead >= 0xe0 and 3 or lead >= 0xc2 and 2
      if #character ~= bytes then fail(("%s is not UTF-8, at character %d"):format(path, #ids + 1)) end
      alphabet[#alphabet + 1] = character
      id_of[character] = #alphabet
    end
    ids[#ids + 1] = id_of[character]
  end
  local least = math.ceil((CONTEXT + 1) / VALIDATION_SHARE)
  if #ids < least then fail(("%s is too short: it has %d characters, and %d are needed"):format(path, #ids, least)) end
  return neap.tensor(ids, { dtype = "int64", device = DEVICE }), alphabet
end

local ids, alphabet = read_characters()
local held_out = math.floor(#ids * VALIDATION_SHARE)
local training_ids, validation_ids = ids:slice(1, 1, -held_out - 1), ids:slice(1, -held_out)

local Transformer = nn.Module:extend "Transformer"

function Transformer:init()
  self.characters, self.positions = nn.Embedding(#alphabet, WIDTH), nn.Embedding(CONTEXT, WIDTH)
  self.layers = {}
  for i = 1, LAYERS do
    self.layers[i] = nn.TransformerEncoderLayer(WIDTH, HEADS, {
      dim_feedforward = 4 * WIDTH,
      dropout = 0,
      activation = "gelu",
      batch_first = true,
      norm_first = true,
    })
  end
  self.head = nn.Sequential { nn.LayerNorm(WIDTH), nn.Linear(WIDTH, #alphabet) }
end

---@param context neap.Tensor  ids, {n, length}
---@return neap.Tensor logits  {n, length, alphabet}, for the character after each
function Transformer:forward(context)
  local x = self.characters(context) + self.positions.weight:slice(1, 1, context:size(2))
  for _, layer in ipairs(self.layers) do
    x = layer(x, { is_causal = true })
  end
  return self.head(x)
end

neap.seed(1)
local model = Transformer():to(DEVICE)
local params = model:parameters()
local opt = optim.AdamW(params, { lr = LEARNING_RATE, betas = { 0.9, 0.99 }, weight_decay = 0.1 })
local schedule = optim.lr_scheduler.LambdaLR(opt, function(step)
  return math.min((step + 1) / (WARM_UP_SHARE * steps), (1 + math.cos(math.pi * step / steps)) / 2)
end)

local offsets = neap.range(0, CONTEXT, 1, { dtype = "int64", device = DEVICE })

--- Each window has a character more than the context, so that every position has a next one to predict.
---@param text neap.Tensor
---@param starts neap.Tensor
---@return neap.Tensor
local function loss_on_windows(text, starts)
  local windows = text:index_select(1, (starts:unsqueeze(2) + offsets):flatten()):reshape { #starts, -1 }
  return nn.cross_entropy(model(windows:slice(2, 1, -2)):flatten(1, 2), windows:slice(2, 2, -1):flatten())
end

local train = neap.compile(function()
  local starts = neap.randint(1, #training_ids - CONTEXT, { BATCH_SIZE }, { device = DEVICE })
  local grads, loss = neap.grad(params, function()
    return loss_on_windows(training_ids, starts)
  end)
  optim.clip_grad_norm(grads, MAX_GRADIENT_NORM)
  opt:step(grads)
  schedule:step()
  return loss
end)

local validation_stride = math.ceil(held_out / VALIDATION_WINDOWS)
local validation_starts = neap.range(1, held_out - CONTEXT, validation_stride, { dtype = "int64", device = DEVICE })

-- The curves grow, and a checkpoint's parts have fixed shapes: so they go into its metadata, as text.
local parts, curves = { model = model, optimizer = opt, schedule = schedule }, { training = {}, validation = {} }
local alphabet_text = table.concat(alphabet):gsub("%z", "\\0") -- metadata holds no zero byte

local function save()
  local metadata = { alphabet = alphabet_text }
  for name, losses in pairs(curves) do
    metadata[name] = table.concat(losses, " ")
  end
  neap.io.save_checkpoint(checkpoint, parts, metadata)
end

local function resume()
  local loaded, problem, metadata = pcall(neap.io.load_checkpoint, checkpoint, parts)
  if not loaded or metadata.alphabet ~= alphabet_text then
    local reason = loaded and "the characters differ" or problem
    fail(("%s is not from this text and model, so name another checkpoint (%s)"):format(checkpoint, reason))
  end
  for name, losses in pairs(curves) do
    for loss in metadata[name]:gmatch "%S+" do
      losses[#losses + 1] = tonumber(loss)
    end
  end
  print(("resuming %s after step %d"):format(checkpoint, schedule.last_epoch))
end

io.stdout:setvbuf "line"
print(("%d characters of %d kinds, on %s"):format(#ids, #alphabet, DEVICE))
if io.open(checkpoint) then resume() end

local bar = neap.progress(math.max(steps - schedule.last_epoch, 0), "training")
while schedule.last_epoch < steps do
  local count, total_loss = math.min(STEPS_PER_ROUND, steps - schedule.last_epoch), 0
  for step = 1, count do
    total_loss = total_loss + train():item()
    bar:step(("loss %.3f"):format(total_loss / step))
  end
  table.insert(curves.training, total_loss / count)
  table.insert(curves.validation, neap.scope(loss_on_windows, validation_ids, validation_starts):item())
  save()
end
neap.plot(curves, { title = ("loss, every %d steps"):format(STEPS_PER_ROUND) })
print(("validation loss: %.4f"):format(curves.validation[#curves.validation]))

-- Each sample starts from a character of the validation text.
local written = validation_ids:index_select(1, neap.randint(1, held_out, { SAMPLES }, { device = DEVICE })):unsqueeze(2)
while written:size(2) < SAMPLE_LENGTH do
  local logits = model(written:slice(2, -math.min(CONTEXT, written:size(2)))):select(2, -1)
  written = neap.cat({ written, (logits / TEMPERATURE):softmax(2):multinomial(1) }, 2)
end
for number, sample in ipairs(written:totable()) do
  for i, id in ipairs(sample) do
    sample[i] = alphabet[id]
  end
  print(("\n--- sample %d ---\n%s"):format(number, table.concat(sample)))
end
