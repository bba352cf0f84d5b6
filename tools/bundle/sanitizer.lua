-- The part that runs kernels under compute-sanitizer.
local jobs = require "tools.bundle.jobs"
local suite = require "tools.bundle.suite"

-- neap checks every driver call itself, and some cases make one fail on purpose.
local OPTIONS = { memcheck = "--report-api-errors no", racecheck = "", synccheck = "" }
local EXERCISES = { "elementwise", "reduce", "normalize", "layers", "order", "index", "systems" }

---@param tool string
---@param script string  with its arguments
---@return bundle.Run
local function run_under(tool, script)
  local command = "compute-sanitizer --tool %s %s --print-limit 10 --launch-timeout 60 bin/neap %s"
  return jobs.run(command:format(tool, OPTIONS[tool], script))
end

---@param section bundle.Section
---@param tool string
---@param title string
---@param script string
---@param success string  a pattern for what the script prints when it is through
local function add_job(section, tool, title, script, success)
  jobs.add(function()
    local run, group = run_under(tool, script), tool .. ", " .. title
    local findings = tonumber(run.output:match "ERROR SUMMARY: (%d+)" or run.output:match "RACECHECK SUMMARY: (%d+)")
    section:tally(group).seconds = run.seconds
    if findings == 0 and run.output:find(success) and not run.stopped then return section:pass(group) end
    local output = ("\n" .. run.output):gsub("\n=+ +Host Frame[^\n]*", ""):gsub("\nFAIL [^\n]*", "")
    section:fail(group, (findings or 0) > 0 and findings .. " findings" or suite.ending(run), output)
  end)
end

---@param section bundle.Section
---@param pattern string  chooses tools
---@param is_emulator boolean
return function(section, pattern, is_emulator)
  jobs.add(function()
    local version = jobs.run("compute-sanitizer --version", 15)
    if version.status == 127 then return section:skip "compute-sanitizer is not installed." end
    section:note(version.output:match "Version[^\n]*" or version.output)
    local trial = run_under("memcheck", [[-e 'print(neap.ones({ 4 }, { device = "cuda" }):sum():item())']])
    if trial.output:find "Device not supported" or is_emulator and trial.status ~= 0 then
      return section:skip "compute-sanitizer does not support this device."
    end
    for _, tool in ipairs { "racecheck", "memcheck", "synccheck" } do
      for _, name in ipairs(tool:find(pattern) and EXERCISES or {}) do
        add_job(section, tool, name, "tools/bundle/exercise.lua " .. name, "all as on the CPU")
      end
    end
    for _, file in ipairs(("memcheck"):find(pattern) and jobs.files "cases/*.jsonl" or {}) do
      add_job(section, "memcheck", file, "cases/run.lua --device cuda " .. file, "[1-9]%d* passed, %d+ failed")
    end
  end)
end
