-- Continues a text with GPT-2, from the files that Hugging Face has.
package.path = (arg[0]:match "^.*/" or "") .. "?.lua;" .. package.path
local Model = require "model"
local Tokenizer = require "tokenizer"
local neap = require "neap"

local USAGE = [[
Usage: neap main.lua FOLDER PROMPT [OPTION VALUE]...
FOLDER holds config.json, model.safetensors, vocab.json and merges.txt, as downloaded from
https://huggingface.co/distilbert/distilgpt2 or https://huggingface.co/openai-community/gpt2
  --tokens N        the most tokens to add (64)
  --temperature T   above 0, draws each token instead of taking the likeliest (0)
  --top-k K         draws only among the K likeliest (50)
  --seed N          for the draws (0)
  --dtype D         of the weights: float32, float16 or bfloat16 (float32)]]
local DEVICE = neap.cuda.available() and "cuda" or "cpu"

---@param message string
local function fail(message)
  io.stderr:write(message, "\n")
  os.exit(1)
end

---@param least integer
---@return fun(text: string): number?
local function whole_number(least)
  return function(text)
    local number = tonumber(text:match "^%d+$")
    return number and number >= least and number or nil
  end
end

local PARSERS = {
  tokens = whole_number(1),
  ["top-k"] = whole_number(1),
  seed = whole_number(0),
  temperature = function(text)
    return tonumber(text:match "^[%d.]+$")
  end,
  dtype = function(text)
    return (text == "float32" or text == "float16" or text == "bfloat16") and text
  end,
}

local folder, prompt = arg[1], arg[2]
if not prompt then fail(USAGE) end
---@type table<string, any>
local options = { tokens = 64, temperature = 0, ["top-k"] = 50, seed = 0, dtype = "float32" }
for i = 3, #arg, 2 do
  local name, text = arg[i]:match "^%-%-(.*)", arg[i + 1] or ""
  local value = PARSERS[name] and PARSERS[name](text)
  if not value then fail(("cannot use %s %s\n%s"):format(arg[i], text, USAGE)) end
  options[name] = value
end

---@param name string
---@return string path
local function existing(name)
  local file, problem = io.open(folder .. "/" .. name)
  assert(file or fail(problem .. "\n" .. USAGE)):close()
  return folder .. "/" .. name
end

---@param name string
---@return string
local function read(name)
  return assert(io.open(existing(name), "rb")):read "*a"
end

local config = neap.io.decode_json(read "config.json")
if config.model_type ~= "gpt2" then fail(("config.json is for %s, not gpt2"):format(config.model_type)) end
local tokenizer = Tokenizer.new(neap.io.decode_json(read "vocab.json"), read "merges.txt")
local ids = prompt == "" and { tokenizer.end_of_text } or tokenizer:encode(prompt)
local positions = #ids + options.tokens
if positions > config.n_positions then
  local message = "the prompt's %d tokens and %d new ones exceed the model's %d: shorten it, or lower --tokens"
  fail(message:format(#ids, options.tokens, config.n_positions))
end
local weights_path, bar = existing "model.safetensors", neap.progress(config.n_layer, "loading")
local model = Model.new(config, neap.io.load(weights_path, { device = DEVICE }), options.dtype, bar)
collectgarbage() -- the file's tensors

---@param logits neap.Tensor
---@return integer id
local function choose(logits)
  if options.temperature == 0 then return logits:argmax():item() end
  local best, best_ids = logits:cast("float32"):topk(math.min(options["top-k"], #logits))
  return best_ids[(best / options.temperature):softmax(1):multinomial(1):item()]
end

local cache = model:new_cache(positions)

---@return integer id
local function next_token()
  return choose(model:forward(ids, cache))
end

neap.seed(options.seed)
io.stdout:setvbuf "no"
io.write(prompt)
local prompt_tokens, started, times = #ids, neap.now(), {}
repeat
  ids = { neap.scope(next_token) }
  times[#times + 1] = neap.now()
  if ids[1] == tokenizer.end_of_text then break end
  io.write(tokenizer:decode(ids))
until #times == options.tokens
io.write "\n"

io.stderr:write(("read %d tokens in %.3f s on %s"):format(prompt_tokens, times[1] - started, DEVICE))
io.stderr:write(
  #times > 1 and (", then made %.1f a second\n"):format((#times - 1) / (times[#times] - times[1])) or "\n"
)
