-- neap.profile: where a function's time goes.
local check = require "neap.check"
local core = require "neap.core"

---@alias neap.Event { name: string, device: string, start: number, seconds: number, bytes: number, operations: number }
---@alias neap.ProfileRow { name: string, calls: integer, seconds: number, bytes: number, operations: number }

---@param events neap.Event[]
---@return neap.ProfileRow[]  the slowest first
local function by_op(events)
  local rows, found = {}, {}
  for _, event in ipairs(events) do
    local name = event.device == "cpu" and event.name or event.name .. " (" .. event.device .. ")"
    local row = found[name] or { name = name, calls = 0, seconds = 0, bytes = 0, operations = 0 }
    if not found[name] then
      rows[#rows + 1], found[name] = row, row
    end
    row.calls, row.seconds = row.calls + 1, row.seconds + event.seconds
    row.bytes, row.operations = row.bytes + event.bytes, row.operations + event.operations
  end
  table.sort(rows, function(a, b)
    return a.seconds > b.seconds
  end)
  return rows
end

---@param rows neap.ProfileRow[]
---@param whole number  seconds
---@param dropped integer
local function report(rows, whole, dropped)
  local line, outside = "%-28s %8s %10s %7s %10s %8s %9s", whole
  print(line:format("op", "calls", "ms", "share", "MB", "GB/s", "GFLOP/s"))
  for _, row in ipairs(rows) do
    local giga = 1e-9 / math.max(row.seconds, 1e-9)
    local share, format = 100 * row.seconds / whole, "%-28s %8d %10.3f %6.1f%% %10.2f %8.1f %9.1f"
    print(
      format:format(
        row.name,
        row.calls,
        row.seconds * 1e3,
        share,
        row.bytes / 1e6,
        row.bytes * giga,
        row.operations * giga
      )
    )
    outside = outside - row.seconds
  end
  print(("%-37s %10.3f %6.1f%%"):format("outside kernels", outside * 1e3, 100 * outside / whole))
  if dropped > 0 then print(("%d later kernels were not kept, and count as outside"):format(dropped)) end
end

--- Chrome's trace events. The names are neap's own, and times are written as whole nanoseconds, so that neither quoting
--- nor the locale can spoil the JSON.
---@param events neap.Event[]
---@param start number
---@return string
local function trace_of(events, start)
  local format = '{"name":"%s","cat":"%s","ph":"X","pid":1,"tid":1,"ts":%.0fe-3,"dur":%.0fe-3,"args":{"bytes":%.0f}}'
  local lines = {}
  for i, e in ipairs(events) do
    lines[i] = format:format(e.name, e.device, (e.start - start) * 1e9, e.seconds * 1e9, e.bytes)
  end
  return '{"traceEvents":[\n' .. table.concat(lines, ",\n") .. "\n]}\n"
end

--- Calls `fn`, and prints the time, bytes and speed of each op that it ran.
---@param fn function|table
---@param options { trace: string?, quiet: boolean? }?
---@return neap.ProfileRow[]
return function(fn, options)
  check.callable(fn, "profile", "'fn'")
  local settings = check.options(options, { trace = "", quiet = false }, "profile")
  if settings.trace ~= "" then core.check_permitted("files", "profile") end
  local start, finish = core.now(), 0
  local events = core.profile(function()
    fn()
    finish = core.now()
  end)
  local rows = by_op(events)
  if not settings.quiet then report(rows, math.max(finish - start, 1e-9), events.dropped) end
  if settings.trace == "" then return rows end
  local file, problem = io.open(settings.trace, "w")
  if file then
    local _, unwritten = file:write(trace_of(events, start))
    local _, unclosed = file:close()
    problem = unwritten or unclosed
  end
  if problem then check.fail("profile: cannot write the trace: %s", problem) end
  return rows
end
