-- Small model files in XGBoost's JSON format.
local models = {}

local function filled(template, defaults, changes)
  return (template:gsub("%$([%w_]+)", function(key) return changes and changes[key] or defaults[key] end))
end

-- Unless changed: column 1 below 2, or missing, scores -1. Otherwise column 2 below 0.5 scores 0.25, and the rest 2.
function models.tree(changes)
  local template = [[{"left_children": [$left], "right_children": [$right], "split_indices": [$features],
    "split_conditions": [$values], "default_left": [$defaults], "base_weights": [$weights], "loss_changes": [$gains],
    "sum_hessian": [$covers], "tree_param": {$parameters} $more}]]
  return filled(template, {
    left = "1, -1, 3, -1, -1",
    right = "2, -1, 4, -1, -1",
    features = "0, 0, 1, 0, 0",
    values = "2E0, -1E0, 5E-1, 2.5E-1, 2E0",
    defaults = "1, 0, 0, 0, 0",
    weights = "0E0, 0E0, 0E0, 0E0, 0E0",
    gains = "8E0, 0E0, 2E0, 0E0, 0E0",
    covers = "1E1, 4E0, 6E0, 3E0, 3E0",
    parameters = "",
    more = "",
  }, changes)
end

-- A row for each leaf of that tree, and their scores with the base of 0.25.
models.ROWS = { { 1, 0 }, { 2, 0 }, { 2, 0.5 } }
models.SCORES = { -0.75, 0.5, 2.25 }

function models.text(changes)
  local booster = filled(
    [[{"name": "gbtree", "model": {"trees": [$trees], "tree_info": [$outputs],
    "gbtree_model_param": {$counts} $rounds}}]],
    { trees = models.tree(), outputs = "0", counts = "", rounds = "" },
    changes
  )
  if changes and changes.drop_weights then
    booster = ([[{"name": "dart", "gbtree": %s, "weight_drop": [%s] }]]):format(booster, changes.drop_weights)
  end
  local template = [[{"version": [$version], "learner": {"attributes": {$attributes}, "feature_names": [$names],
    "gradient_booster": $booster, "objective": {"name": "$objective" $settings},
    "learner_model_param": {"base_score": "$base", "num_feature": "$columns", "num_class": "$classes",
      "num_target": "$targets"}}}]]
  return filled(template, {
    version = "3, 2, 0",
    attributes = "",
    names = "",
    booster = booster,
    objective = "reg:squarederror",
    settings = "",
    base = "2.5E-1",
    columns = "2",
    classes = "0",
    targets = "1",
  }, changes)
end

-- `count` of the same, with commas between them.
function models.repeated(text, count) return text .. (", " .. text):rep(count - 1) end

-- Three stumps that XGBoost 3.2 trained, with rows and what it predicts for them.
local function stump(column, threshold, missing_left, left, right, gain, cover)
  return models.tree {
    left = "1, -1, -1",
    right = "2, -1, -1",
    features = column .. ", 0, 0",
    values = ("%s, %s, %s"):format(threshold, left, right),
    defaults = missing_left .. ", 0, 0",
    weights = "0E0, 0E0, 0E0",
    gains = gain .. ", 0E0, 0E0",
    covers = cover .. ", 0E0, 0E0",
  }
end

models.CLASSIFIER = models.text {
  trees = table.concat({
    stump(0, "3E0", 1, "3.0000028E-1", "-2.999997E-1", "1.8E0", "3E0"),
    stump(1, "2E0", 0, "3.2608658E-1", "-1.7441888E-1", "8.341763E-1", "1.6666708E0"),
    stump(0, "4E0", 1, "-2.4000001E-1", "3.5294116E-1", "1.5811764E0", "2.6666665E0"),
  }, ", "),
  outputs = "0, 1, 2",
  names = '"1", "größe"',
  objective = "multi:softprob",
  base = "[5.0135744E-1,-5.972508E-1,9.589338E-2]",
  classes = "3",
}
models.CLASSIFIER_ROWS = { { 2, 0 / 0 }, { 3, 1 }, { 4, 2 }, { 0 / 0, 7 } }
models.PROBABILITIES = {
  { 0.62659961, 0.12996697, 0.24343340 },
  { 0.42894164, 0.26741424, 0.30364415 },
  { 0.37611991, 0.14214967, 0.48173049 },
  { 0.62659961, 0.12996697, 0.24343340 },
}

return models
