-- Trains boosted trees on a CSV file of numbers, and holds a fifth of its rows back, to stop early and to score.
-- Usage: neap boost_csv.lua FILE LABEL [MODEL.json]    (LABEL is the name or the position of the column to predict)
local neap = require "neap"

local PATH, LABEL, MODEL_PATH = arg[1], arg[2], arg[3]
local MOST_CLASSES = 20

if not LABEL then
  io.stderr:write "usage: neap boost_csv.lua FILE LABEL [MODEL.json]\n"
  os.exit(2)
end

local all, header = neap.io.read_csv(PATH, { missing = { "?" } })
local label, columns, names = nil, {}, {}
for c = 1, all:size(2) do
  if not label and (header and header[c] == LABEL or tonumber(LABEL) == c) then
    label = c
  else
    columns[#columns + 1], names[#names + 1] = c, header and header[c] or "column " .. c
  end
end
assert(label, ("%s has no column '%s'"):format(PATH, LABEL))

neap.seed(1)
local labelled = all:select(2, label):isnan():logical_not():nonzero():flatten()
assert(#labelled >= 5, "fewer than 5 rows have a label")
local rows = all:index_select(1, labelled):index_select(1, neap.randperm(#labelled))
local x, y = rows:index_select(2, columns), rows:select(2, label)

-- A few whole numbers are taken for classes, and renumbered from 1, or from 0 if there are two.
local sorted = y:sort()
local classes = sorted:masked_select(sorted:ne(sorted:roll(1)))
local objective = "regression"
if #classes >= 2 and #classes <= MOST_CLASSES and classes:eq(classes:round()):all() then
  objective = #classes == 2 and "binary" or "multiclass"
  y = y:unsqueeze(2):ge(classes):sum(2) - (#classes == 2 and 1 or 0)
  print("the classes, in order: " .. table.concat(classes:cast("int64"):totable(), ", "))
end

local held = math.floor(#y / 5)
local held_x, held_y = x:slice(1, 1, held), y:slice(1, 1, held)
local model, history = neap.boost.train(x:slice(1, held + 1, #y), y:slice(1, held + 1, #y), {
  objective = objective,
  classes = objective == "multiclass" and #classes or nil,
  rounds = 1000,
  learning_rate = 0.1,
  subsample = 0.8,
  validation = { held_x, held_y },
  early_stopping_rounds = 20,
  names = names,
})

print(("%s of '%s' from %d rows, in %d rounds"):format(objective, LABEL, #y - held, history.rounds))
local gains, order = model:importance("total_gain"):topk(math.min(#columns, 5))
for place = 1, #order do
  print(("  %s: a gain of %.4g"):format(names[order[place]], gains[place]))
end
local predicted = model:predict(held_x)
if objective == "regression" then
  print(("validation rmse: %.4g"):format(neap.nn.mse_loss(predicted, held_y):sqrt():item()))
else
  local guesses = objective == "binary" and predicted:round() or predicted:argmax(2)
  print(("validation accuracy: %.4f"):format(guesses:eq(held_y):sum():item() / held))
end
if MODEL_PATH then model:save(MODEL_PATH) end
