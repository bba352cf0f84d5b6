-- Races neap against PyTorch on the GPU, checks both against neap on the CPU, and prints a Markdown table.
-- Usage: neap scripts/bench/gpu/race.lua [--tiny] [--seconds N] [PATTERN]. docs/bundle.md describes the method.
local scripts = arg[0]:gsub("bench/gpu/[^/]*$", "")
package.path = scripts .. "?.lua;" .. package.path
local Contestant = require "bench.gpu.contestant"
local neap = require "neap"
local works = require "bench.gpu.works"

local BANDWIDTH_TARGET, MOST_WAIT = 0.85, 30
local TOLERANCE = { float32 = 1e-4, float16 = 2e-3, bfloat16 = 1.6e-2 }

local tiny, pattern, ends_at = false, "", math.huge
for i, word in ipairs(arg) do
  if word == "--tiny" then
    tiny = true
  elseif arg[i - 1] == "--seconds" then
    ends_at = neap.now() + assert(tonumber(word), "--seconds needs a number")
  elseif word ~= "--seconds" then
    pattern = word
  end
end
local ROUNDS, SECONDS_A_TURN = tiny and 3 or 11, tiny and 0.002 or 0.02

local folder = assert(io.popen "mktemp -d"):read "*l"

---@param text string
---@return string
local function quote(text)
  return "'" .. text:gsub("'", [['\'']]) .. "'"
end

---@param text string
---@return string  fit for a table's cell
local function one_line(text)
  return (text:gsub("[%s|]+", " "))
end

---@param seconds number
---@return number  no more than is left
local function within(seconds)
  return math.max(math.min(seconds, ends_at - neap.now()), 0)
end

---@class bench.Side
---@field name string
---@field runner bench.Contestant
---@field problem? string  with this row
---@field method? string
---@field times number[]  of one call, in each round
---@field calls integer  in a turn
---@field launches? number  in one call

---@param side bench.Side
---@param calls integer
---@return number  the seconds for one call
local function time_calls(side, calls)
  side.runner:send("time " .. calls)
  local answer, problem = side.runner:receive(within(MOST_WAIT / 3))
  local seconds, launches = assert(answer, problem):match "(%S+) ?(%S*)"
  side.launches = tonumber(launches) and tonumber(launches) / calls
  return tonumber(seconds) / calls
end

---@param side bench.Side
local function warm_up(side)
  local calls = 1
  time_calls(side, 2)
  local seconds = time_calls(side, calls)
  while seconds * calls < SECONDS_A_TURN / 2 do
    calls = calls * 4
    seconds = time_calls(side, calls)
  end
  side.calls = math.ceil(SECONDS_A_TURN / seconds)
end

---@param side bench.Side
local function take_turn(side)
  time_calls(side, math.ceil(side.calls / 4)) -- the other side has had the caches since the last turn
  side.times[#side.times + 1] = time_calls(side, side.calls)
end

---@param answer string
---@param expected {dtype: string, [integer]: number}[]
---@return string?  the first difference
local function compare(answer, expected)
  local next_word = answer:gmatch " (%S+)"
  for i, samples in ipairs(expected) do
    local largest, tolerance = 0, TOLERANCE[samples.dtype] or 0
    for j = 2, #samples do
      largest = math.max(largest, math.abs(samples[j]))
    end
    for j, want in ipairs(samples) do
      local word = next_word()
      local slack = j == 1 and 0 or tolerance * (math.abs(want) + largest / 4)
      local is_close = math.abs((tonumber(word or "") or math.huge) - want) <= slack
      if not is_close then
        local what = j == 1 and "the size" or "sample " .. j - 1
        return ("%s of result %d is %s, but %.9g on the CPU"):format(what, i, word or "missing", want)
      end
    end
  end
end

---@param inputs neap.Tensor[]
local function write_inputs(inputs)
  for i, input in ipairs(inputs) do
    local file, list = assert(io.open(("%s/%d.list"):format(folder, i), "wb")), neap.list { dtype = input:dtype() }
    list:push(input)
    assert(file:write(list:encode()))
    assert(file:close())
  end
end

---Leaves times, or a problem, in each side. A side with wrong results is still timed.
---@param number integer
---@param row bench.Row
---@param sides bench.Side[]
local function race(number, row, sides)
  if within(1) < 1 then error("no time was left", 0) end
  local inputs = works.inputs(row)
  local prepare = ("prepare %d %s %s %d %s"):format(number, row.kind, row.dtype or "float32", #inputs, row.compiles)
  if sides[2] then write_inputs(inputs) end
  for _, side in ipairs(sides) do
    side.runner:send(prepare)
  end
  local expected, racing = works.samples(row, works.prepare(row, inputs, "cpu")), {}
  for _, side in ipairs(sides) do
    local answer, problem = side.runner:receive(within(MOST_WAIT * (row.compiles and 3 or 1)))
    side.method, side.problem = answer and answer:match "%S+", problem or compare(answer or "", expected)
    racing[side] = answer
  end
  for round = 0, ROUNDS do
    for _, side in ipairs(sides) do
      if racing[side] then
        local ok, problem = pcall(round == 0 and warm_up or take_turn, side)
        if not ok then
          racing[side], side.problem, side.times = nil, problem, {}
        end
      end
    end
  end
end

---@param side? bench.Side
---@return number? median, string cell
local function summarize(side)
  local times = side and side.times or {}
  if not side or #times == 0 then return nil, "" end
  table.sort(times)
  local quarter, median = math.ceil(#times / 4), times[math.ceil(#times / 2)]
  local time = median >= 1e-3 and ("%.4g ms"):format(median * 1e3) or ("%.3g µs"):format(median * 1e6)
  return median, ("%s ±%.0f%%"):format(time, 50 * (times[#times + 1 - quarter] - times[quarter]) / median)
end

---@type number?  bytes read and written in a second, by the faster side
local bandwidth
local verdicts = { met = 0, MISSED = 0 }

---@param row bench.Row
---@param ours number
---@param theirs? number
---@return string rate, string target
local function judge(row, ours, theirs)
  local rate, goal, is_met = row.flops and ("%.1f TFLOP/s"):format(row.flops / ours / 1e12) or "", nil, false
  if row.bytes and bandwidth then
    local share = row.bytes / ours / bandwidth
    rate = ("%.0f GB/s, %.0f%%"):format(row.bytes / ours / 1e9, 100 * share)
    goal, is_met = ("%g%%"):format(100 * BANDWIDTH_TARGET), share >= BANDWIDTH_TARGET
  elseif row.target and theirs then
    goal, is_met = row.target .. "x", theirs / ours >= row.target
  end
  if not goal or row.kind == "copy" and not theirs then return rate, "" end
  local verdict = is_met and "met" or "MISSED"
  verdicts[verdict] = verdicts[verdict] + 1
  return rate, goal .. " " .. verdict
end

---@param row bench.Row
---@param sides bench.Side[]
---@return boolean passed
local function print_row(row, sides)
  local ours, our_cell = summarize(sides[1])
  local theirs, their_cell = summarize(sides[2])
  local notes, passed, fastest = {}, true, math.huge
  for _, side in ipairs(sides) do
    if side.problem then
      notes[#notes + 1], passed = ("FAILED, %s: %s"):format(side.name, one_line(side.problem)), false
    else
      notes[#notes + 1] = side.method and side.method ~= "-" and side.name .. ": " .. side.method or nil
      fastest = math.min(fastest, summarize(side) or math.huge)
    end
  end
  if row.kind == "copy" and fastest < math.huge then bandwidth = row.bytes / fastest end
  local rate, target = "", ""
  if ours and not sides[1].problem then
    rate, target = judge(row, ours, theirs)
  end
  local launches = ours and ("%.3g"):format(sides[1].launches) or ""
  local ratio = ours and theirs and ("%.2fx"):format(theirs / ours) or ""
  local cells = { row.title, our_cell, launches, their_cell, ratio, rate, target, table.concat(notes, "; ") }
  print("| " .. table.concat(cells, " | ") .. " |")
  return passed
end

---@param card string
---@return bench.Contestant?
local function start_peer(card)
  -- PyTorch brings its own CUDA libraries, which those that were found for neap must not displace.
  local form = [[env LD_LIBRARY_PATH="${PEER_LIBRARY_PATH-$LD_LIBRARY_PATH}" ]]
    .. [[PYTHONPATH=%s"${PYTHONPATH:+:}$PYTHONPATH" "${PYTHON:-python3}" -B %s %s %s]]
  local script, device = quote(scripts .. "bench/gpu/torch_peer.py"), card:find "emulator" and "cpu" or "cuda"
  local command = form:format(quote(scripts .. "bench"), script, device, quote(folder))
  local peer = Contestant.new(command, folder .. "/peer")
  peer:send "hello"
  local name, problem = peer:receive(within(2 * MOST_WAIT))
  print("Peer: " .. (name or ("skipped, since PyTorch did not start (%s)"):format(one_line(problem or ""))) .. "\n")
  return name and peer or nil
end

---@param own bench.Contestant
---@return integer passed, integer failed
local function race_all(own)
  own:send "hello"
  local card = assert(own:receive(within(MOST_WAIT)))
  print(("neap %s on: %s%s\n"):format(neap.version, card, card:find "emulator" and ", whose times mean nothing" or ""))
  local peer, passed, failed = start_peer(card), 0, 0
  print "| Workload | neap | Launches | PyTorch | Ratio | Rate | Target | Notes |\n|---|---|---|---|---|---|---|---|"
  for number, row in ipairs(require "bench.gpu.rows"(tiny)) do
    if number == 1 or row.title:find(pattern) then
      local sides = { { name = "neap", runner = own, times = {}, calls = 1 } }
      sides[2] = peer and { name = "PyTorch", runner = peer, times = {}, calls = 1 }
      local ok, problem = pcall(race, number, row, sides)
      for _, side in ipairs(ok and {} or sides) do
        side.runner:stop() -- it may owe an answer
        side.problem = side.problem or tostring(problem)
      end
      local row_passed = print_row(row, sides)
      passed, failed = passed + (row_passed and 1 or 0), failed + (row_passed and 0 or 1)
      collectgarbage()
    end
  end
  if peer then peer:stop() end
  print(bandwidth and ("\nCopy bandwidth: %.4g GB/s, counting reads and writes."):format(bandwidth / 1e9) or "")
  print(("Targets: %d met, %d missed.\n"):format(verdicts.met, verdicts.MISSED))
  return passed, failed
end

io.stdout:setvbuf "line"
local command = ("%s %s %s"):format(quote(arg[-1]), quote(scripts .. "bench/gpu/runner.lua"), tiny and "--tiny" or "")
local own = Contestant.new(command, folder .. "/own")
local ok, passed, failed = pcall(race_all, own)
own:stop()
os.execute("rm -rf " .. quote(folder))
if not ok then error(passed, 0) end
print(("%d passed, %d failed"):format(passed, failed))
os.exit(failed == 0 and 0 or 1)
