-- neap.boost.train: the loop of rounds, with its validation, early stopping and progress.
local OwnLoss = require "neap.boost.own_loss"
local core = require "neap.core"
local progress = require "neap.progress"
local settings = require "neap.boost.settings"
local teams = require "neap.boost.teams"

local NAME = "boost.train"
local LOSS_NAMES = { regression = "rmse", binary = "log loss", multiclass = "log loss" }

---@class neap.BoostHistory
---@field rounds integer  that the model has
---@field validation number[]  the loss after each round that was run

---@param options neap.BoostOptions
---@param training neap.BoostRows
---@param validation neap.BoostRows?
---@param own neap.OwnLoss?
---@return neap.Booster
local function start(options, training, validation, own)
  if options.distributed then
    local text = "rounds = %.0f, early_stopping_rounds = %.0f"
    core.agree(NAME, text:format(options.rounds, options.early_stopping_rounds or 0))
  end
  if own and not options.base_score and (options.classes or 1) == 1 then options.base_score = own:best_constant() end
  local objective = own and "own" or options.objective --[[@as string]]
  local held_out = validation or {}
  -- stylua: ignore
  return core.new_booster(options, objective, options.names, options.distributed,
    training.x, training.y, training.weights, held_out.x, held_out.y, held_out.weights)
end

---@param x neap.Tensor
---@param y neap.Tensor
---@param given neap.BoostOptions?
---@return neap.Forest model, neap.BoostHistory history
return function(x, y, given)
  local team = type(given) == "table" and given.distributed == true and teams.all_ranks or teams.alone
  local options, training, validation = team.guard(settings, x, y, given)
  local objective, patience = options.objective, options.early_stopping_rounds
  local own = type(objective) ~= "string" and OwnLoss.new(objective, options.classes or 1, training, team) or nil
  local booster = start(options, training, validation, own)
  local speaks = options.progress and not (options.distributed and core.team_rank() > 1)
  local bar = speaks and progress(options.rounds, "boosting") or nil

  local function derivatives()
    if own then return own:derivatives(team.guard(booster.scores, booster, false)) end
  end
  local function validation_losses()
    if own then return own:row_losses(booster:scores(true), validation) end
  end

  local losses, best = {}, 0
  for round = 1, options.rounds do
    booster:round(derivatives())
    local loss = validation and booster:loss(true, team.guard(validation_losses))
    losses[round] = loss
    if not patience or best == 0 or loss < losses[best] then best = round end
    if bar then bar:step(loss and ("validation %s %.5g"):format(LOSS_NAMES[objective] or "loss", loss)) end
    if patience and round - best >= patience then break end
  end
  if bar then bar:finish() end
  local model = booster:forest(best)
  booster:free()
  return model, { rounds = best, validation = losses }
end
