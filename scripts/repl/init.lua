-- The prompt: reads entries, runs them and prints their values.
local display = require "repl.display"
local entries = require "repl.entries"
local host = require "repl.host"
local locals = require "repl.locals"
local neap = require "neap"

local clock, stderr, stdin, stdout = os.clock, io.stderr, io.stdin, io.stdout
local MOST_FRAMES, EINTR = 12, 4

---@param seconds number
---@return string
local function duration(seconds)
  if seconds < 1e-3 then return ("%.0f us"):format(seconds * 1e6) end
  return seconds < 1 and ("%.2f ms"):format(seconds * 1e3) or ("%.2f s"):format(seconds)
end

---@param ... any
---@return { n: integer, [integer]: any }
local function pack(...)
  return { n = select("#", ...), ... }
end

--- The text of this entry's last plot, which is on the screen already.
---@type string?
local drawn

local plot = neap.plot
function neap.plot(...)
  drawn = plot(...)
  return drawn
end

---@param entry repl.Entry
---@param name string  for error messages
local function evaluate(entry, name)
  if entry.question then return print(require "repl.help"(entry.question)) end
  local entry_chunk = locals.compile(entry.code, name)
  if entry.timed then neap.synchronize() end -- a GPU may still be at earlier work
  drawn = nil
  local started, cpu_started = neap.now(), clock()
  local values = pack(entry_chunk())
  if entry.timed then neap.synchronize() end
  local seconds, cpu_seconds = neap.now() - started, clock() - cpu_started
  if values.n > 0 then
    rawset(_G, "_", values[1])
    if not (drawn and values.n == 1 and rawequal(values[1], drawn)) then print(display.values(values)) end
  end
  if entry.timed then print(("time: %s, CPU %s"):format(duration(seconds), duration(cpu_seconds))) end
end

--- Keeps the user's frames of a traceback, if they tell more than the message does.
---@param failure string
---@return string
local function without_own_frames(failure)
  local message, traceback = failure:match "^(.*)\nstack traceback:(.*)$"
  local frames = {}
  for frame in (traceback or ""):gmatch "\n\t([^\n]+)" do
    local is_own = frame:find "^%[neap%] " or frame:find "^%[C%]" or frame:find "^%[builtin"
    if not is_own and #frames < MOST_FRAMES then
      frames[#frames + 1] = "\n  at " .. frame:gsub(": in function <.*>$", ""):gsub(": in function 'entry_chunk'$", "")
    end
  end
  return (message or failure) .. (#frames > 1 and table.concat(frames) or "")
end

---@param before string
---@return string? insertion, string? listing
local function complete(before)
  return require "repl.complete"(before)
end

---@return string|false|nil
local function read_plainly()
  local line, _, code = stdin:read()
  if code == EINTR then return false end
  return line
end

---@return repl.Reader read, fun(text: string)? remember
local function open_terminal()
  local on_screen = require("neap.terminal").size() ~= nil
  local screen = on_screen and stdout or stderr
  screen:write(("neap %s. Type ? for help, and Ctrl-D to leave.\n"):format(neap.version))
  local has_editor = on_screen and host.open_editor()
  local function read(continues)
    local prompt = continues and "  ... " or "neap> "
    local line
    if has_editor then
      line = host.read_line(prompt, complete)
    else
      screen:write(prompt)
      screen:flush()
      line = read_plainly()
    end
    if not line then screen:write(line == false and has_editor and "^C\n" or "\n") end
    return line
  end
  return read, has_editor and host.remember or nil
end

--- Runs a session to its end.
---@param text string?  the whole of it; by default it comes from standard input
---@return boolean ok  false if an entry failed and nobody was at a terminal to see it
return function(text)
  local on_terminal = not text and host.input_is_terminal()
  local read, remember = text and entries.reader_of(text) or read_plainly, nil
  if on_terminal then
    read, remember = open_terminal()
  end
  local count, ok = 0, true
  for entry in entries.each(read) do
    count = count + 1
    if remember then remember(entry.text) end
    local name = "entry " .. count
    local failure = entry.error and name .. entry.error or host.run(evaluate, entry, name)
    stdout:flush()
    if failure then
      local was_interrupted = failure:find "^[^\n]*interrupted\n"
      -- A job that was dropped finishes its op when it is collected, which must not happen inside a later entry.
      if was_interrupted then collectgarbage() end
      local after_echo = on_terminal and was_interrupted -- the terminal has written ^C
      stderr:write(after_echo and "\n" or "", without_own_frames(failure), "\n")
      ok = on_terminal
    end
  end
  return ok
end
