-- The reference's text for neap.dist. init.lua describes the format.
return [==[
# Many processes
table dist
  `require "neap.dist"`: calls that every process of `mpirun` makes together. Without it, there is one rank.
dist.rank(): integer
  This process's place among the ranks, from 1.
  > require("neap.dist").rank() --> 1
dist.size(): integer
  How many ranks there are.
  > require("neap.dist").size() --> 1
dist.barrier()
  Waits until every rank has called it.
  > require("neap.dist").barrier()
dist.broadcast(tensors: Tree, root?: integer): any
  Overwrites every rank's tensors with those of `root`, which is 1 by default, and returns them.
  > require("neap.dist").broadcast(neap.nn.Linear(2, 3):parameters())
dist.all_reduce(tensors: Tree|Accumulator, op?: "sum"|"mean"): any
  Overwrites every rank's tensors with their sum, or their mean, over all ranks, and returns them. An accumulator
  gets the sums and updates of all.
  > require("neap.dist").all_reduce(neap.tensor { 1, 2 }, "mean") --> { 1, 2 }
]==]
