-- Runs the executable on a pseudo-terminal, types at it, and waits for what it writes.
local H = require "spec.support.helpers"
local ffi = require "ffi"

-- Once for the process: busted loads this again for each file.
if not pcall(ffi.typeof, "struct spec_window") then
  ffi.cdef [[
    struct spec_window { unsigned short rows, columns, x, y; };
    struct spec_poll { int fd; short events, ready; };
    int spec_forkpty(int *, char *, void *, const struct spec_window *) asm("forkpty");
    int spec_execl(const char *, const char *, ...) asm("execl");
    int spec_poll(struct spec_poll *, unsigned long, int) asm("poll");
    ssize_t spec_read(int, void *, size_t) asm("read");
    ssize_t spec_write(int, const void *, size_t) asm("write");
    int spec_close(int) asm("close");
    int spec_kill(int, int) asm("kill");
    int spec_waitpid(int, int *, int) asm("waitpid");
  ]]
end

local C, POLLIN, SIGKILL = ffi.C, 1, 9
-- Only a failing test waits this long.
local PATIENCE_MS = 60000

local Terminal = {}
Terminal.__index = Terminal

-- `environment` is assignments for the shell. There is no history file unless they name a folder.
-- A shell makes a job in the background ignore Ctrl-C, which the program must not inherit.
function Terminal.open(arguments, environment)
  local command = ("exec env --default-signal=INT %s HOME= TERM=xterm %s %s/bin/neap %s"):format(
    "-u NO_COLOR -u COLORTERM -u XDG_STATE_HOME",
    environment or "",
    H.BUILD,
    arguments or ""
  )
  local master = ffi.new "int[1]"
  local pid = C.spec_forkpty(master, nil, nil, ffi.new("struct spec_window", 24, 80))
  if pid == 0 then C.spec_execl("/bin/sh", "sh", "-c", command, nil) end
  assert(pid > 0, "no pseudo-terminal")
  return setmetatable({ fd = master[0], pid = pid, unread = "" }, Terminal)
end

function Terminal:type(keys)
  assert(C.spec_write(self.fd, keys, #keys) == #keys)
  return self
end

-- False once the program has closed the terminal.
function Terminal:receive()
  local buffer = ffi.new "char[4096]"
  local ready = C.spec_poll(ffi.new("struct spec_poll", self.fd, POLLIN), 1, PATIENCE_MS)
  assert(ready == 1, "no more output after: " .. self.unread)
  local count = tonumber(C.spec_read(self.fd, buffer, 4096))
  self.unread = self.unread .. ffi.string(buffer, math.max(count, 0)):gsub("\r", "")
  return count > 0
end

-- Returns the output before `text`, and consumes both.
function Terminal:expect(text)
  while not self.unread:find(text, 1, true) do
    assert(self:receive(), ("it ended without %q, after: %s"):format(text, self.unread))
  end
  local first, last = self.unread:find(text, 1, true)
  local before = self.unread:sub(1, first - 1)
  self.unread = self.unread:sub(last + 1)
  return before
end

-- Types keys and Enter at a prompt, and returns what follows that line, up to the next prompt.
function Terminal:ask(keys)
  self:type(keys .. "\r"):expect "\n"
  return self:expect "neap> "
end

-- Waits for the end, and returns the status of waitpid.
function Terminal:finish()
  while self:receive() do
  end
  local status = ffi.new "int[1]"
  C.spec_waitpid(self.pid, status, 0)
  C.spec_close(self.fd)
  self.pid = nil
  return status[0]
end

function Terminal:kill()
  if not self.pid then return end
  C.spec_kill(self.pid, SIGKILL)
  self:finish()
end

return Terminal
