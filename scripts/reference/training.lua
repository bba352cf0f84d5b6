-- The reference: gradients, optimizers, loops and graphs. init.lua describes the format.
return [==[
# Gradients
neap.grad(wrt: Tree, fn: function|table, ...: any): any, ...any
  Calls `fn(...)`, whose first result is a float tensor of one element. Returns its gradient, in the structure of
  `wrt`, and then all that `fn` returned. Calls nest, which gives higher derivatives.
  > local x = neap.tensor(2)
  > neap.grad(x, function() return x ^ 3 end) --> 12
neap.custom_op(options: { forward: function, backward: function }): function
  An op with your own gradient. `backward(grad, output, ...)` returns a gradient or nil for each argument.
  > local op = neap.custom_op { forward = neap.round, backward = function(g) return g end }
  > local x = neap.tensor(0.4)
  > neap.grad(x, op, x) --> 1
# Optimizers and schedules
table neap.optim
  Optimizers, clipping and schedules, with PyTorch's arithmetic and defaults.
neap.optim.SGD(params: Tree, options?: { lr?: number, momentum?: number, nesterov?: boolean, \
    weight_decay?: number }): Optimizer
  Gradient descent. The defaults are 1e-3, 0, false and 0.
  > local w = neap.ones { 1 }
  > neap.optim.SGD(w, { lr = 0.1 }):step(neap.tensor { 2 })
  > w --> { 0.8 }
neap.optim.Adam(params: Tree, options?: { lr?: number, betas?: number[], eps?: number, \
    weight_decay?: number }): Optimizer
  Steps by the mean gradient over its root mean square. The defaults are 1e-3, `{0.9, 0.999}`, 1e-8 and 0.
  > local w = neap.ones { 1 }
  > neap.optim.Adam(w, { lr = 0.1 }):step(neap.tensor { 2 })
  > w --> { 0.9 }
neap.optim.AdamW(params: Tree, options?: { lr?: number, betas?: number[], eps?: number, \
    weight_decay?: number }): Optimizer
  Adam whose decay, by default 0.01, shrinks the weights directly.
  > neap.optim.AdamW(neap.nn.Linear(3, 2):parameters()).lr --> 0.001
neap.optim.RMSprop(params: Tree, options?: { lr?: number, alpha?: number, eps?: number, weight_decay?: number, \
    momentum?: number, centered?: boolean }): Optimizer
  Steps by the gradient over its root mean square. The defaults are 1e-2, 0.99, 1e-8, 0, 0 and false.
  > neap.optim.RMSprop(neap.nn.Linear(3, 2):parameters()).lr --> 0.01
neap.optim.clip_grad_norm(grads: Tree, max: number): Tensor
  Scales gradients in place so that their joint 2-norm is at most `max`, and returns the norm from before.
  > neap.optim.clip_grad_norm({ neap.tensor { 3, 4 } }, 1) --> 5
class Optimizer
  Updates a tensor, or nested tables of them, in place.
Optimizer.lr: number
  The learning rate. It may be set at any time, and frozen plans follow it.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > opt.lr = opt.lr / 10
Optimizer:step(grads: Tree)
  Updates the parameters from gradients in the same structure.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > opt:step(neap.ones { 1 })
Optimizer:state(): Tensors
  The step count, the rate and copies of the moments, by name.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > opt:state().step --> 0
Optimizer:load_state(state: Tensors): Optimizer
  Restores what `state` gave.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > opt:load_state(opt:state())
table neap.optim.lr_scheduler
  Schedules, which set `opt.lr` when they are made and at each of their steps.
neap.optim.lr_scheduler.StepLR(opt: Optimizer, step_size: integer, options?: { gamma?: number }): Schedule
  Multiplies the rate by `gamma` (0.1) every `step_size` steps.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.StepLR(opt, 1):step()
  > opt.lr --> 0.1
neap.optim.lr_scheduler.MultiStepLR(opt: Optimizer, milestones: integer[], options?: { gamma?: number }): Schedule
  Multiplies the rate by `gamma` (0.1) at each milestone.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.MultiStepLR(opt, { 1, 5 }):step()
  > opt.lr --> 0.1
neap.optim.lr_scheduler.ExponentialLR(opt: Optimizer, gamma: number): Schedule
  Multiplies the rate by `gamma` at every step.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.ExponentialLR(opt, 0.9):step()
  > opt.lr --> 0.9
neap.optim.lr_scheduler.CosineAnnealingLR(opt: Optimizer, steps: integer, options?: { eta_min?: number }): Schedule
  Lowers the rate to `eta_min` (0) along half a cosine.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.CosineAnnealingLR(opt, 2):step()
  > opt.lr --> 0.5
neap.optim.lr_scheduler.LinearLR(opt: Optimizer, options?: { start_factor?: number, end_factor?: number, \
    total_iters?: integer }): Schedule
  Scales the rate by a factor that moves in a line. The defaults are 1/3, 1 and 5.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.LinearLR(opt, { start_factor = 0.1 })
  > opt.lr --> 0.1
neap.optim.lr_scheduler.OneCycleLR(opt: Optimizer, max_lr: number, total_steps: integer, options?: { \
    pct_start?: number, anneal_strategy?: string, div_factor?: number, final_div_factor?: number, \
    three_phase?: boolean }): Schedule
  Raises the rate to `max_lr`, then lowers it, and leaves the momentum alone. The defaults are 0.3, `"cos"`, 25, 1e4
  and false.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.OneCycleLR(opt, 1, 100)
  > opt.lr --> 0.04
neap.optim.lr_scheduler.LambdaLR(opt: Optimizer, fn: function): Schedule
  Sets the rate to the first one times `fn(steps so far)`.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.LambdaLR(opt, function(n) return 1 / (n + 1) end):step()
  > opt.lr --> 0.5
neap.optim.lr_scheduler.SequentialLR(opt: Optimizer, schedules: Schedule[], milestones: integer[]): Schedule
  Hands over from each schedule to the next at a milestone. Step and save only the whole.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > local s = neap.optim.lr_scheduler
  > s.SequentialLR(opt, { s.LinearLR(opt), s.StepLR(opt, 30) }, { 5 }):step()
neap.optim.lr_scheduler.ReduceLROnPlateau(opt: Optimizer, options?: { mode?: string, factor?: number, \
    patience?: integer, threshold?: number, threshold_mode?: string, cooldown?: integer, min_lr?: number, \
    eps?: number }): Schedule
  Multiplies the rate by `factor` (0.1) once the metric given to `step` has not improved for more than `patience` (10)
  steps. The other defaults are `"min"`, 1e-4, `"rel"`, 0, 0 and 1e-8.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.ReduceLROnPlateau(opt):step(0.25)
class Schedule
  Sets an optimizer's rate over time.
Schedule.last_epoch: integer
  The steps so far.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.StepLR(opt, 10).last_epoch --> 0
Schedule:step(metric?: number|Tensor)
  Moves on by one step. Only `ReduceLROnPlateau` takes a metric: a number or a tensor. Inside `freeze` it raises.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.StepLR(opt, 10):step()
Schedule:state(): Tensors
  Its counters and the rate, as scalar tensors by name.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > neap.optim.lr_scheduler.StepLR(opt, 10):state().lr --> 1
Schedule:load_state(state: Tensors): Schedule
  Restores the counters and `opt.lr`, on a schedule made with the same arguments.
  > local opt = neap.optim.SGD(neap.zeros { 1 }, { lr = 1 })
  > local schedule = neap.optim.lr_scheduler.StepLR(opt, 10)
  > schedule:load_state(schedule:state())
# Loops
neap.batches(tensors: Tensor|Tensor[], options?: { size?: integer, shuffle?: boolean, drop_last?: boolean }): function
  An iterator over one pass, which gives a copy of the same rows of each tensor.
  > for x in neap.batches({ neap.range(1, 5) }, { size = 2 }) do print(x) end
neap.plot(values: Tensor|table, options?: { title?: string, log?: boolean, width?: integer, height?: integer }): string
  Prints a curve, and returns that text. `values` is a vector, an array, or a table of up to 8 of those by name.
  > neap.plot(neap.linspace(0, 6, 50):sin(), { title = "sine" })
neap.progress(total: integer, label?: string): Progress
  A bar on standard error. A log gets only its last line.
  > for epoch in neap.progress(3, "epochs") do end
class Progress(): integer?
  A progress bar, and an iterator over 1 to its total.
Progress:step(note?: any)
  Counts one step, and shows the note after the bar.
  > neap.progress(1):step "loss 0.3"
Progress:finish()
  Ends the bar early.
  > neap.progress(10):finish()
# Graphs
neap.compile(fn: function|table): Compiled
  `fn`, but faster: each call runs its Lua, records its ops, and runs them as one optimised plan. A tensor that it
  makes must be returned or kept to be used afterwards.
  > local f = neap.compile(function(x) return x * 2 + 1 end)
  > f(neap.ones { 2 }) --> { 3, 3 }
class Compiled(...: any): any, ...any
  A function from `compile`.
Compiled:stats(): { compiles: integer, hits: integer, breaks: integer, kernels: integer }
  Plans made, plans reused, early runs, and the kernels of the last plan.
  > local f = neap.compile(function(x) return x * 2 + 1 end)
  > f(neap.ones { 2 })
  > f:stats().kernels --> 1
Compiled:explain(): string
  Prints the last plan, and returns that text.
  > local f = neap.compile(function(x) return x * 2 + 1 end)
  > f(neap.ones { 2 })
  > f:explain();
Compiled:dot(): string
  The last plan, for Graphviz.
  > local f = neap.compile(function(x) return x * 2 + 1 end)
  > f(neap.ones { 2 })
  > f:dot():match "%a+" --> "digraph"
neap.freeze(fn: function|table, ...: any): Plan
  Records `fn` once, on stand-ins for the example arguments. Captured tensors stay live; Lua numbers and branches are
  fixed.
  > local plan = neap.freeze(neap.relu, neap.zeros { 2 })
  > plan(neap.tensor { -1, 2 }) --> { 0, 2 }
class Plan(...: any): any, ...any
  A frozen function. A call gives new tensors, in the structure that the function returned.
Plan:run(inputs: Tensor[], outputs: Tensor[])
  Writes the results into `outputs`. On the CPU, after two runs, it allocates nothing.
  > local plan = neap.freeze(neap.relu, neap.zeros { 2 })
  > local out = neap.zeros { 2 }
  > plan:run({ neap.ones { 2 } }, { out })
  > out --> { 1, 1 }
Plan:start(...: any): Job
  Begins a run that goes on in steps. The inputs are copied.
  > local plan = neap.freeze(neap.relu, neap.zeros { 2 })
  > local job = plan:start(neap.ones { 2 })
Plan:explain(): string
  Prints the plan, and returns that text.
  > neap.freeze(neap.relu, neap.zeros { 2 }):explain();
Plan:dot(): string
  The plan, for Graphviz.
  > neap.freeze(neap.relu, neap.zeros { 2 }):dot():match "%a+" --> "digraph"
Plan:free()
  Lets go of the plan's memory, and of what it captured.
  > neap.freeze(neap.relu, neap.zeros { 2 }):free()
class Job
  A run of a plan that is spread over frames.
Job:step(seconds: number): boolean
  Works for about that long, pausing inside large ops too, and returns whether the run is done.
  > local plan = neap.freeze(neap.relu, neap.zeros { 2 })
  > local job = plan:start(neap.ones { 2 })
  > while not job:step(0.002) do end
Job:result(): any, ...any
  What a call of the plan would have returned.
  > local plan = neap.freeze(neap.relu, neap.zeros { 2 })
  > local job = plan:start(neap.ones { 2 })
  > while not job:step(0.002) do end
  > job:result() --> { 1, 1 }
Job:free()
  Gives the job up, after finishing the op that is under way.
  > local plan = neap.freeze(neap.relu, neap.zeros { 2 })
  > plan:start(neap.ones { 2 }):free()
neap.profile(fn: function|table, options?: { trace?: string, quiet?: boolean }): table[]
  Calls `fn`, and prints each op's calls, time, bytes and speed. It returns those rows. `trace` is a path for a Chrome
  trace.
  > local x = neap.ones { 64, 64 }
  > neap.profile(function() x:matmul(x) end)[1].name --> "matmul"
]==]
