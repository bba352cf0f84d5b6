-- neap.optim: optimizers, clipping and schedules.
local lazy = require "neap.lazy"

---@class neap.optim: neap.Optimizers
---@field clip_grad_norm fun(grads: neap.Tree, max: number): neap.Tensor
---@field lr_scheduler neap.Schedules
local optim = lazy.functions("neap.optim.optimizers", { "SGD", "Adam", "AdamW", "RMSprop" })

optim.clip_grad_norm = lazy.call "neap.optim.clip"
optim.lr_scheduler = lazy.functions("neap.optim.schedules", {
  "StepLR",
  "MultiStepLR",
  "ExponentialLR",
  "CosineAnnealingLR",
  "LinearLR",
  "OneCycleLR",
  "LambdaLR",
  "SequentialLR",
  "ReduceLROnPlateau",
})

return optim
