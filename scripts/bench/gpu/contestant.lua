-- A runner in a process of its own, which may die or hang without ending the race. It answers each command with a
-- line that starts with "= ":
--
--   hello                         its name
--   prepare ROW KIND DTYPE COUNT COMPILES
--                                 makes or loads COUNT inputs; answers its method in a word, then its results' samples
--   time CALLS                    answers the seconds that so many calls took, waiting for the GPU included
local ffi = require "ffi"
local neap = require "neap"

ffi.cdef "int usleep(unsigned microseconds);"

---@class bench.Contestant
---@field command string
---@field stem string  of its files
---@field commands? file*
---@field answers? file*
local Contestant = {}
Contestant.__index = Contestant

-- `cat` drains the pipe once the runner has died, so that a write to it cannot kill the race.
local LAUNCH = [[at='%s'; exec >> "$at.out" 2>&1; sh -c 'echo $$ > "$0.pid"; exec "$@"' "$at" %s
  printf '\n! status %%s\n' $?; rm "$at.pid"; exec cat > /dev/null]]

---@param command string
---@param stem string
---@return bench.Contestant
function Contestant.new(command, stem)
  return setmetatable({ command = command, stem = stem }, Contestant)
end

---Starts the runner if need be, and does not wait for its answer.
---@param line string
function Contestant:send(line)
  if not self.commands then
    os.remove(self.stem .. ".out")
    self.answers = assert(io.open(self.stem .. ".out", "w+"))
    self.commands = assert(io.popen(LAUNCH:format(self.stem, self.command), "w"))
  end
  self.commands:write(line, "\n")
  self.commands:flush()
end

function Contestant:stop()
  if not self.commands then return end
  local kill = [[at='%s'; sleep 0.05; kill -9 "$(cat "$at.pid" 2> /dev/null)" 2> /dev/null]]
  os.execute(kill:format(self.stem))
  self.commands:close()
  self.answers:close()
  self.commands, self.answers = nil, nil
end

---Stops a runner that fails: the next command gets a new process, and so a working GPU.
---@param seconds number
---@return string? answer, string? problem
function Contestant:receive(seconds)
  local text, deadline = "\n", neap.now() + seconds
  repeat
    text = text .. self.answers:read "*a"
    local answer = text:match "\n= ([^\n]*)\n"
    if answer then return answer end
    ffi.C.usleep(500)
  until text:find "\n! status %d+\n" or neap.now() > deadline
  self:stop()
  local ending = text:match "\n! (status %d+)\n" or ("no answer in %.0f s"):format(seconds)
  return nil, ending .. ": " .. text:gsub("\n! status.*", ""):gsub("stack traceback:.*", ""):sub(-500)
end

return Contestant
