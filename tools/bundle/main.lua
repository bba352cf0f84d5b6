-- Usage: main.lua WORK OUT [PART[=PATTERN]]... Runs the check's parts in turn, and shares out the time among them.
local jobs = require "tools.bundle.jobs"
local neap = require "neap"
local report = require "tools.bundle.report"
local suite = require "tools.bundle.suite"

-- Eight minutes, less the time to stop what is late.
local SECONDS = tonumber(os.getenv "CHECK_SECONDS") or 460
local EMULATOR = "**The device is the CUDA emulator, not a GPU.** Nothing ran on a GPU, and the times mean nothing."

---@type string?
local card

---@param section bundle.Section
local function describe_device(section)
  jobs.add(function()
    local version = jobs.run("bin/neap -v", 5).output:gsub("\n", "")
    section:note(("- %s; %s"):format(version, ((jobs.read "VERSION" or ""):gsub("\n", ""))))
    local smi = jobs.run("nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader", 10)
    section:note("- nvidia-smi: " .. (smi.status == 0 and smi.output:match "[^\n]*" or "no answer"))
  end)
  jobs.add(function()
    local run = jobs.run "bin/neap tools/bundle/probe.lua"
    for fact in run.output:gmatch "\n(%- [^\n]+)" do
      section:note(fact)
    end
    suite.record(section, "first steps", run)
    -- A probe that was only slow is no reason to give up the other parts.
    card = run.output:match "\n%- Card: ([^\n]+)" or run.stopped and "unknown" or nil
    report.banner = card and (card:find "emulator" and EMULATOR or "Device: " .. card) or "**No GPU could be opened.**"
  end)
end

---@param section bundle.Section
local function run_c_tests(section)
  jobs.add(function()
    suite.record(section, "c-tests", jobs.run "bin/c-tests")
  end)
end

---@param section bundle.Section
---@param pattern string  chooses rows
---@param is_emulator boolean
local function run_benchmark(section, pattern, is_emulator)
  jobs.add(function()
    local command = "bin/neap scripts/bench/gpu/race.lua %s --seconds %d %s"
    local seconds = jobs.deadline - neap.now() - 3
    local run = jobs.run(command:format(is_emulator and "--tiny" or "", seconds, jobs.quote(pattern)))
    section:note((run.output:gsub("%d+ passed, %d+ failed\n$", "")))
    for title, rest in run.output:gmatch "\n| ([^|\n]+) |([^\n]*)" do
      if rest:find "FAILED" then
        section:fail(nil, title)
      elseif title ~= "Workload" then
        section:pass()
      end
    end
    if run.stopped or run.status ~= 0 and #section.failures == 0 then section:fail(nil, suite.ending(run)) end
  end)
end

---@param section bundle.Section
---@param pattern string  chooses cases, as a regular expression
local function run_sweep(section, pattern)
  jobs.add(function()
    local command = [[env DEVICE=cuda OUT=%s "${PYTHON:-python3}" -B scripts/bench/sweep.py . %s 1 %d %d]]
    local seed = tonumber(os.getenv "CHECK_SEED") or 0
    local run = jobs.run(command:format(jobs.quote(arg[2]), jobs.quote(pattern), seed, jobs.deadline - neap.now() - 15))
    section:note(jobs.abridge(run.output, 20000))
    for _ = 1, tonumber(run.output:match "\n| all | (%d+)") or 0 do
      section:pass()
    end
    for problem in run.output:gmatch "FAILED ([^\n]+)" do
      section:fail(nil, problem)
    end
    if run.stopped or run.status ~= 0 and #section.failures == 0 then section:fail(nil, suite.ending(run)) end
  end)
end

-- The sanitizer is last, since the GPU may stay busy for a while if it has to be stopped.
local PARTS = {
  { name = "device", share = 25, start = describe_device },
  { name = "c", share = 30, start = run_c_tests },
  { name = "cases", share = 60, start = require "tools.bundle.cases", needs_gpu = true },
  { name = "specs", share = 130, start = require "tools.bundle.specs", needs_gpu = true },
  { name = "bench", share = 140, start = run_benchmark, needs_gpu = true },
  { name = "sweep", share = 140, start = run_sweep, needs_gpu = true, only_by_name = true },
  { name = "sanitizer", share = 80, start = require "tools.bundle.sanitizer", needs_gpu = true },
}

---@param words string[]
---@return table<string, string>  the pattern of each chosen part
local function choose(words)
  local patterns, known = { device = "" }, {}
  for _, part in ipairs(PARTS) do
    known[part.name], patterns[part.name] = true, #words == 0 and not part.only_by_name and "" or patterns[part.name]
  end
  for _, word in ipairs(words) do
    local name, pattern = word:match "^([^=]*)=?(.*)"
    if not known[name] then
      io.stderr:write "usage: check [PART[=PATTERN]]...\nThe parts: device c cases specs bench sweep sanitizer\n"
      os.exit(2)
    end
    patterns[name] = pattern
  end
  return patterns
end

---@param part table
---@param section bundle.Section
---@param pattern string
---@param seconds number
local function run_part(part, section, pattern, seconds)
  local started = neap.now()
  section.state, jobs.deadline, jobs.patience = "running", started + seconds, 0.7 * seconds
  report.save()
  if part.needs_gpu and not card then
    section:fail(nil, "there is no GPU to run it on")
  else
    jobs.add(function()
      part.start(section, pattern, report.banner == EMULATOR)
    end)
  end
  jobs.drain(function(problem)
    if problem then section:fail(nil, "the check itself raised", problem) end
    section.seconds = neap.now() - started
    report.save()
  end)
  if section.state == "running" then
    section.state = "done"
    if section.passed + #section.failures == 0 then section:fail(nil, "it ran nothing") end
  end
  report.save()
  print(report.render(section) .. "\n")
  io.stdout:flush()
end

local patterns, ends_at = choose { unpack(arg, 3) }, neap.now() + SECONDS
jobs.work, jobs.log, report.path = arg[1], assert(io.open(arg[2] .. "/check.log", "w")), arg[2] .. "/report.md"

local sections, shares_left = {}, 0
for _, part in ipairs(PARTS) do
  if patterns[part.name] then
    sections[part], shares_left = report.add_section(part.name), shares_left + part.share
  end
end

-- From a cold disk, importing PyTorch could take much of the benchmark's time.
if patterns.bench and (patterns.cases or patterns.specs) then
  jobs.start([[env LD_LIBRARY_PATH="$PEER_LIBRARY_PATH" "${PYTHON:-python3}" -c 'import torch, torch._dynamo']], 60)
end

-- What one part leaves of its time goes to those after it.
for _, part in ipairs(PARTS) do
  if sections[part] then
    run_part(part, sections[part], patterns[part.name], (ends_at - neap.now()) * part.share / shares_left)
    shares_left = shares_left - part.share
  end
end

local summary, total, failed = report.summary()
print(("%s\n\nThe report is %s\n%s"):format(summary, report.path, total))
os.exit(failed == 0 and 0 or 1)
