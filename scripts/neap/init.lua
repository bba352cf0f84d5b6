-- The module: the ops of the runtime, and the library on top of them.
local check = require "neap.check"
local core = require "neap.core"
local lazy = require "neap.lazy"
local ops = require "neap.ops"

---@class neap: neap.TensorOps
local neap = {
  version = core.version,
  tensor = core.tensor,
  is_tensor = check.is_tensor,
  seed = core.seed,
  random_state = core.random_state,
  set_random_state = core.set_random_state,
  scope = core.scope,
  memory = core.memory,
  set_memory_limit = core.set_memory_limit,
  trim_memory = core.trim_memory,
  threads = core.threads,
  set_threads = core.set_threads,
  cpu = core.cpu,
  now = core.now,
  ops = core.ops,
  concat_builder = core.concat_builder,
  list = core.list,
  list_from_tensor = core.list_from_tensor,
  list_decode = core.list_decode,
  accumulator = core.accumulator,
  accumulate = core.accumulate,
  make_summary = core.make_summary,
  publish = core.publish,
  lookup = core.lookup,
  unpublish = core.unpublish,
  synchronize = core.synchronize,
  withhold = core.withhold,
  cuda = { available = core.cuda_available, name = core.cuda_name, stats = core.cuda_stats, kernel = core.cuda_kernel },
  io = require "neap.io",
}

for _, functions in ipairs { ops.tensor, require "neap.tensor" } do
  for name, call in pairs(functions) do
    neap[name] = call
  end
end

require "neap.objects"

local gradients = require "neap.grad"
neap.grad = gradients.grad
neap.custom_op = gradients.custom_op
local graphs = require "neap.graphs"
neap.compile = graphs.compile
neap.freeze = graphs.freeze
neap.profile = require "neap.profile"
neap.batches = require "neap.batches"
neap.progress = require "neap.progress"
neap.plot = lazy.call "neap.plot" --[[@as fun(values: any, options: neap.PlotOptions?): string]]
neap.show = lazy.call "neap.show" --[[@as fun(t: neap.Tensor, options: neap.ShowOptions?)]]
neap.nn = require "neap.nn"
neap.optim = require "neap.optim"
neap.boost = require "neap.boost"

return neap
