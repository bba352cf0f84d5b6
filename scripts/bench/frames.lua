-- A game's frames of small ops beside a large Lua heap. Prints a line of the report.
local neap = require "neap"

local HEAP_MEGABYTES, FRAMES, OPS = 200, 20000, 1000

local world = {}
while collectgarbage "count" < HEAP_MEGABYTES * 1024 do
  world[#world + 1] = { x = #world, y = 0, name = "thing " .. #world }
end
collectgarbage()

---@return number megabytes
local function resident()
  local file = assert(io.open "/proc/self/status")
  local kilobytes = file:read("*a"):match "VmRSS:%s*(%d+)"
  file:close()
  return kilobytes / 1024
end

local start, step = neap.randn { 16 }, neap.randn { 16 }
local function frame()
  local x = start
  for _ = 1, OPS / 4 do
    x = (x * step + start):tanh():relu()
  end
end

local times, peaks = {}, { 0, 0 }
for i = 1, FRAMES do
  local started = neap.now()
  neap.scope(frame)
  times[i] = neap.now() - started
  local half = math.ceil(2 * i / FRAMES)
  peaks[half] = i % 100 == 0 and math.max(peaks[half], resident()) or peaks[half]
end
table.sort(times)

local median, high = times[FRAMES / 2], times[FRAMES * 99 / 100]
local report = "Beside a Lua heap of %d MB, a scope of %d small ops takes %.2f ms at the median, %.2f ms at the 99th "
  .. "percentile (%.1fx; the target is under 2x) and %.1f ms at worst. "
  .. "The process peaks at %.0f MB in the first %d frames, and %.0f MB in the next."
local ms = 1e3
print(
  report:format(
    HEAP_MEGABYTES,
    OPS,
    median * ms,
    high * ms,
    high / median,
    times[FRAMES] * ms,
    peaks[1],
    FRAMES / 2,
    peaks[2]
  )
)
assert(#world > 0)
