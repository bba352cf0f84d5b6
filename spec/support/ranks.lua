-- Starts several ranks on this machine, which talk through shared memory and loopback alone.
local H = require "spec.support.helpers"

local ranks = {}

local TIMEOUT_SECONDS, TIMED_OUT, KILLED = 120, 124, 137

local MPIRUN = table.concat({
  "mpirun --allow-run-as-root --oversubscribe --host localhost",
  "--mca plm isolated --mca oob_tcp_if_include lo",
  "--mca pml ob1 --mca btl self,vader --mca osc sm",
  "--mca btl_vader_single_copy_mechanism none", -- containers forbid it
  "--mca odls_base_sigkill_timeout 0",
}, " ")

-- mpirun listens on every address whatever it is told to use, so where it can, it gets a network of its own.
local ISOLATED = [[unshare --net sh -c 'ip link set lo up && exec "$@"' sh ]]
local isolation

-- Whether the build has the MPI module, and the machine has mpirun.
function ranks.available()
  return select(2, H.shell(("ls %s/lib/libneap-mpi-* && command -v mpirun"):format(H.BUILD))) == 0
end

-- The command that starts `count` copies of another, under a timeout. Options of mpirun may go before that one.
function ranks.command(count, command)
  isolation = isolation or select(2, H.shell(ISOLATED .. "true")) == 0 and ISOLATED or ""
  -- MPI never frees some of its memory.
  local sanitizer = 'env ASAN_OPTIONS="${ASAN_OPTIONS:-}:detect_leaks=0"'
  return ("%s %stimeout -k 5 %d %s -n %d %s </dev/null"):format(
    sanitizer,
    isolation,
    TIMEOUT_SECONDS,
    MPIRUN,
    count,
    command
  )
end

-- Returns what the ranks printed, and the job's exit code. It raises if they hang.
function ranks.shell(count, command)
  local started = os.time()
  local output, code = H.shell(ranks.command(count, command))
  local has_hung = code == TIMED_OUT or code == KILLED and os.time() - started >= TIMEOUT_SECONDS
  assert(not has_hung, "the ranks hung:\n" .. output)
  return output, code
end

-- The same for Lua code, which has the globals `neap` and `dist`.
function ranks.run(count, code, host)
  local prelude = H.quote "neap, dist = require 'neap', require 'neap.dist'"
  return ranks.shell(count, ("%s -e %s -e %s"):format(host or H.HOST, prelude, H.quote(code)))
end

return ranks
