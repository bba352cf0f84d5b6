-- neap.progress: a progress bar on standard error. A terminal sees it move; a log gets only its last state.
local check = require "neap.check"
local core = require "neap.core"

local BAR_WIDTH, LINE_WIDTH, REDRAW_SECONDS = 24, 79, 0.1

---@class neap.Progress
---@field private total integer
---@field private label string
---@field private done integer
---@field private note string
---@field private started number
---@field private drawn number
---@field private finished boolean
---@field private live boolean
---@overload fun(): integer?
local Progress = {}
Progress.__index = Progress

---@private
---@return string
function Progress:line()
  local share, elapsed = self.total > 0 and self.done / self.total or 1, core.now() - self.started
  local filled = math.floor(share * BAR_WIDTH)
  local time = self.finished and ("%.1fs"):format(elapsed) or ("%.0fs left"):format(elapsed / share - elapsed)
  local bar = ("#"):rep(filled) .. ("-"):rep(BAR_WIDTH - filled)
  local line = ("%s [%s] %d/%d %s %s"):format(self.label, bar, self.done, self.total, time, self.note)
  return (line:gsub("^ ", ""):gsub(" $", ""))
end

--- Ends the bar's line. Reaching the total does this by itself.
function Progress:finish()
  check.method(getmetatable(self) == Progress, "finish")
  if self.finished then return end
  self.finished = true
  io.stderr:write(self.live and "\r\27[K" or "", self:line(), "\n")
end

--- Counts one step as done.
---@param note string?  shown after the bar, such as the loss
function Progress:step(note)
  check.method(getmetatable(self) == Progress, "step")
  if self.finished then return end
  self.done, self.note = self.done + 1, note == nil and self.note or tostring(note)
  if self.done >= self.total then
    self.done = self.total
    self:finish()
  elseif self.live and core.now() - self.drawn >= REDRAW_SECONDS then
    self.drawn = core.now()
    io.stderr:write("\r\27[K", self:line():sub(1, LINE_WIDTH))
  end
end

--- A bar is also an iterator over 1..total. The loop's body may still call `step`, to give a note.
---@param previous integer?
---@return integer?
function Progress:__call(_, previous)
  previous = previous or 0
  check.count(previous, 0, "progress", "the step before")
  if self.done < previous or self.total == 0 then self:step() end
  return previous < self.total and previous + 1 or nil
end

---@param total integer
---@param label string?
---@return neap.Progress
return function(total, label)
  check.count(total, 0, "progress", "'total'")
  check.that(label == nil or type(label) == "string", "progress", "'label'", "a string", label)
  local bar = { total = total, label = label or "", done = 0, note = "", finished = false }
  bar.started, bar.drawn, bar.live = core.now(), -math.huge, core.stderr_is_terminal()
  return setmetatable(bar, Progress --[[@as table]])
end
