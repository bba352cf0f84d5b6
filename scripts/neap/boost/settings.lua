-- Checks the arguments of neap.boost.train, as far as the runtime does not.
local check = require "neap.check"
local core = require "neap.core"
local ops = require("neap.ops").tensor

local NAME, UNSET = "boost.train", check.UNSET

---@class neap.BoostOptions
---@field objective? "regression"|"binary"|"multiclass"|neap.BoostLoss
---@field rounds? integer
---@field max_depth? integer
---@field learning_rate? number
---@field bins? integer
---@field lambda? number
---@field gamma? number
---@field min_child_weight? number
---@field subsample? number
---@field colsample_bytree? number
---@field seed? integer
---@field classes? integer
---@field base_score? number
---@field weights? neap.Tensor
---@field validation? neap.Tensor[]
---@field early_stopping_rounds? integer
---@field names? string[]
---@field progress? boolean
---@field distributed? boolean

---@alias neap.BoostRows { x: neap.Tensor, y: neap.Tensor, weights: neap.Tensor? }

-- The runtime has their defaults and ranges.
local NUMBERS = {
  "max_depth",
  "learning_rate",
  "bins",
  "lambda",
  "gamma",
  "min_child_weight",
  "subsample",
  "colsample_bytree",
  "classes",
  "base_score",
}

---@type table<string, any>
local defaults = { rounds = 100, distributed = false, progress = core.stderr_is_terminal() }
for _, key in ipairs { "objective", "seed", "weights", "validation", "early_stopping_rounds", "names" } do
  defaults[key] = UNSET
end
for _, key in ipairs(NUMBERS) do
  defaults[key] = UNSET
end

---@param t neap.Tensor
---@return neap.Tensor
local function as_vector(t)
  return #t:shape() == 2 and t:size(2) == 1 and t:select(2, 1) or t
end

---@param given any[]  x, y and weights
---@param prefix string
---@param is_own boolean  whether the labels go to a loss in Lua, so that the runtime never sees them
---@return neap.BoostRows
local function rows_of(given, prefix, is_own)
  local x, y, weights = given[1], given[2], given[3]
  check.shape(x, NAME, prefix .. "'x'", { "rows", "columns" })
  check.that(check.is_tensor(y), NAME, prefix .. "'y'", "a tensor", y)
  local count = x:size(1)
  if weights ~= nil then check.shape(weights, NAME, prefix .. "'weights'", { count }, { count, 1 }) end
  if is_own then
    check.shape(y, NAME, prefix .. "'y'", { count }, { count, "columns" })
    if y:isnan():any() then
      check.fail("%s: %s'y' has a label that is NaN (drop the rows that have none)", NAME, prefix)
    end
  end
  return { x = x, y = as_vector(y:detach()), weights = weights and as_vector(weights:detach()) }
end

---@param given any
---@param columns integer
---@return string[]
local function names_of(given, columns)
  check.array(given, NAME, "'names'")
  local count = #given
  if count ~= columns then check.fail("%s: there are %d names for %d columns", NAME, count, columns) end
  local names = {}
  for i = 1, count do
    names[i] = given[i]
    check.that(
      type(names[i]) == "string" and not names[i]:find("\0", 1, true),
      NAME,
      "a column's name",
      "text",
      names[i]
    )
  end
  return names
end

---@param options neap.BoostOptions
local function check_objective(options)
  local objective = options.objective
  if type(objective) ~= "string" then return check.callable(objective, NAME, "'objective'") end
  check.choice(objective, { "regression", "binary", "multiclass" }, NAME, "'objective'")
  if options.base_score then check.fail("%s: 'base_score' is only for a loss of your own", NAME) end
end

---@param x neap.Tensor
---@param y neap.Tensor
---@param given neap.BoostOptions?
---@return neap.BoostOptions options, neap.BoostRows training, neap.BoostRows? validation
return function(x, y, given)
  check.not_freezing(NAME, "train first, and freeze the model's predict")
  local options = check.options(given, defaults, NAME)
  if options.objective == nil then options.objective = "regression" end
  check_objective(options)
  for _, key in ipairs(NUMBERS) do
    check.that(options[key] == nil or type(options[key]) == "number", NAME, "'" .. key .. "'", "a number", options[key])
  end
  check.count(options.rounds, 0, NAME, "'rounds'")
  for _, key in ipairs { "max_depth", "bins", "classes", "early_stopping_rounds", "seed" } do
    if options[key] ~= nil then
      check.count(options[key], key == "seed" and 0 or 1, NAME, "'" .. key .. "'")
      check.that(options[key] <= 2 ^ 53, NAME, "'" .. key .. "'", "at most 2^53", options[key])
    end
  end
  local is_own = type(options.objective) ~= "string"
  local training, validation = rows_of({ x, y, options.weights }, "", is_own), nil
  if options.validation ~= nil then
    check.that(
      type(options.validation) == "table",
      NAME,
      "'validation'",
      "{x, y} or {x, y, weights}",
      options.validation
    )
    validation = rows_of(options.validation, "the validation set's ", is_own)
  elseif options.early_stopping_rounds then
    check.fail("%s: 'early_stopping_rounds' needs a 'validation' set", NAME)
  end
  if options.names ~= nil then options.names = names_of(options.names, x:size(2)) end
  if options.seed == nil and (options.subsample or 1) * (options.colsample_bytree or 1) < 1 then
    options.seed = ops.randint(0, 2 ^ 52, {}, { dtype = "int64", device = "cpu" }):item()
  end
  return options, training, validation
end
