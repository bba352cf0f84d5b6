-- Usage: main.lua FIRST_SEED SECONDS DEVICE, in an empty folder. Runs an episode of random calls for each seed, until
-- that much CPU time has gone, and at least one. After a crash or a hang, `journal` has the seed and the calls.
local attempt = require "spec.fuzz.lua.attempt"
local dice = require "spec.fuzz.lua.dice"
local ffi = require "ffi"
local journal = require "spec.fuzz.lua.journal"
local neap = require "neap"
local pool = require "spec.fuzz.lua.pool"
local steps = require "spec.fuzz.lua.steps"
local values = require "spec.fuzz.lua.values"

local seed, seconds, device = tonumber(arg[1]), tonumber(arg[2]), arg[3]
local STEPS, HANG_SECONDS, ITIMER_PROF, TICKS_PER_SECOND = 100, 20, 2, 100

ffi.cdef "int setitimer(int which, const long times[4], void *old); long times(long ticks[4]);"

-- With that of the compilers which the emulator starts.
local function cpu_seconds()
  local ticks = ffi.new "long[4]"
  ffi.C.times(ticks)
  return tonumber(ticks[0] + ticks[1] + ticks[2] + ticks[3]) / TICKS_PER_SECOND
end

-- Its signal ends the process.
local function restart_hang_timer() ffi.C.setitimer(ITIMER_PROF, ffi.new("long[4]", 0, 0, HANG_SECONDS, 0), nil) end

-- The library prints plots, plans and bars.
local report = io.stdout
report:setvbuf "line"
rawset(_G, "print", type)
rawset(io, "stderr", io.output "/dev/null")
rawset(io, "stdout", io.output())

local function take_steps()
  while steps.left > 0 do
    steps.take()
  end
end

local function live_bytes() return neap.memory().live + neap.memory("cuda").live end

-- No memory, tape, scope or recording may outlast an episode.
local function check_clean()
  pool.clear()
  while #attempt.published > 0 do
    neap.unpublish(table.remove(attempt.published))
  end
  pcall(neap.synchronize)
  for _ = 1, 5 do
    collectgarbage()
    if live_bytes() == 0 then break end
    jit.flush() -- Traces hold the closures that they called.
  end
  assert(live_bytes() == 0, "tensors have leaked")
  local plan = neap.freeze(function(x) return (neap.grad(x, neap.mul, x, x)) end, neap.tensor(0))
  assert(plan(neap.tensor(3)):item() == 6)
end

local function run_episode()
  restart_hang_timer()
  journal.begin(seed)
  math.randomseed(seed)
  neap.seed(seed)
  values.begin(device)
  attempt.restore_limits()
  collectgarbage("setpause", dice.pick { 100, 200 })
  jit[dice.pick { "on", "off" }]()
  if not jit.status() then jit.flush() end
  steps.left, attempt.depth = STEPS, 0
  steps.guarded(take_steps)
  check_clean()
end

assert(device == "cpu" or neap.cuda.available())
local findings, first_seed = {}, seed
repeat
  run_episode()
  for _, place in ipairs(dice.keys(attempt.unclear)) do
    if not findings[place] then report:write(("seed %d: %s\n"):format(seed, attempt.unclear[place])) end
    findings[place] = true
  end
  seed = seed + 1
until cpu_seconds() >= seconds

report:write(
  ("seeds %d to %d, %d calls, %d without an error\n"):format(first_seed, seed - 1, attempt.count, attempt.successes)
)
assert(not next(findings), "some errors were not clear")
