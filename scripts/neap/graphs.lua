-- neap.compile and neap.freeze. The runtime knows flat arrays of tensors; this adds nested tables and other values.
local check = require "neap.check"
local core = require "neap.core"
local pattern = require "neap.pattern"

local call_graph, plan_run = core.call_graph, core.plan_run

---@param name string
---@return fun(self: table): string
local function called(name)
  return function(self)
    return ("%s: %p"):format(name, self)
  end
end

---@class neap.Explained
---@field package own userdata
local Explained = {}

--- Prints the last plan, and returns that text.
---@return string
function Explained:explain()
  check.method(type(self) == "table" and self.own ~= nil, "explain")
  local text = core.describe_plan(self.own, false)
  print(text)
  return text
end

--- The last plan, for Graphviz.
---@return string
function Explained:dot()
  check.method(type(self) == "table" and self.own ~= nil, "dot")
  return (core.describe_plan(self.own, true))
end

---@class neap.Compiled: neap.Explained
---@field package fn function
---@overload fun(...: any): ...: any
local Compiled = { explain = Explained.explain, dot = Explained.dot }
local compiled_meta = { __index = Compiled, __tostring = called "compiled function" }

function compiled_meta.__call(self, ...)
  return call_graph(self.own, self.fn, ...)
end

---@return { compiles: integer, hits: integer, breaks: integer, kernels: integer }
function Compiled:stats()
  check.method(getmetatable(self) == compiled_meta, "stats")
  return (core.graph_stats(self.own))
end

---@class neap.Job
---@field package own userdata
---@field package results neap.Pattern
local Job = {}
Job.__index, Job.__tostring = Job, called "job"

--- Works for about that long, and returns whether the run is done.
---@param seconds number
---@return boolean
function Job:step(seconds)
  check.method(getmetatable(self) == Job, "step")
  return (core.job_step(self.own, seconds))
end

---@return any ...
function Job:result()
  check.method(getmetatable(self) == Job, "result")
  return pattern.fill(self.results, core.job_result(self.own))
end

--- Gives up a job that is not done.
function Job:free()
  check.method(getmetatable(self) == Job, "free")
  core.free_object(self.own)
end

---@class neap.Plan: neap.Explained
---@field package arguments neap.Pattern
---@field package results neap.Pattern
---@field package room userdata
---@overload fun(...: any): ...: any
local Plan = { explain = Explained.explain, dot = Explained.dot }
local plan_meta = { __index = Plan, __tostring = called "frozen plan" }

function plan_meta.__call(self, ...)
  return pattern.fill(self.results, core.plan_call(self.own, pattern.match(self.arguments, "plan", ...)))
end

--- Writes the results into the caller's tensors, and allocates nothing.
---@param inputs neap.Tensor[]
---@param outputs neap.Tensor[]
function Plan:run(inputs, outputs)
  if getmetatable(self) ~= plan_meta then check.method(false, "run") end
  plan_run(self.own, inputs, outputs, self.room)
end

---@param ... any
---@return neap.Job
function Plan:start(...)
  check.method(getmetatable(self) == plan_meta, "start")
  local own = core.job_start(self.own, pattern.match(self.arguments, "start", ...))
  return setmetatable({ own = own, results = self.results }, Job)
end

--- Lets go of the plan's memory, and of what it captured.
function Plan:free()
  check.method(getmetatable(self) == plan_meta, "free")
  core.free_object(self.own)
end

local graphs = {}

--- `fn`, but faster: each call records its ops, and runs them as one optimised plan.
---@param fn function|table
---@return neap.Compiled
function graphs.compile(fn)
  check.callable(fn, "compile", "'fn'")
  return setmetatable({ own = core.new_graph(), fn = fn }, compiled_meta)
end

--- Records `fn` once, on stand-ins for the example arguments.
---@param fn function|table
---@param ... any
---@return neap.Plan
function graphs.freeze(fn, ...)
  check.callable(fn, "freeze", "'fn'")
  local arguments, examples = pattern.of("freeze", ...)
  local results, tensors
  local own = core.freeze(examples, function(stand_ins)
    results, tensors = pattern.of("freeze", fn(pattern.fill(arguments, stand_ins)))
    return tensors
  end)
  local room = core.new_room(#examples + #tensors)
  return setmetatable({ own = own, arguments = arguments, results = results, room = room }, plan_meta)
end

return graphs
