-- Fits text to the terminal, or to 80 by 24 characters if there is none.
local terminal = require "neap.terminal"

local screen = {}

--- The rows leave room for the entry and the next prompt.
---@return integer columns, integer rows
function screen.size()
  local columns, rows = terminal.size()
  return math.max(columns or 80, 20), math.max((rows or 24) - 2, 4)
end

--- Cuts between the characters of UTF-8.
---@param text string
---@param most integer  bytes
---@return string
function screen.shorten(text, most)
  if #text <= most then return text end
  return text:sub(1, most - 2):gsub("[^\128-\191][\128-\191]*$", "") .. "..."
end

--- As much of the start as fills a screen, counting lines that wrap.
---@param text string
---@return string
function screen.clip(text)
  local columns, rows = screen.size()
  local position = 1
  for _ = 1, rows do
    local last_row, used = position, 0
    while position <= #text and used < columns and text:byte(position) ~= 10 do
      position, used = text:match("^.[\128-\191]?[\128-\191]?[\128-\191]?()", position), used + 1
    end
    position, rows = position + (text:byte(position) == 10 and 1 or 0), rows - 1
    if position > #text then break end
    if rows == 0 then
      return text:sub(1, last_row - 1):gsub("\n$", "") .. ("\n... %d more bytes"):format(#text - last_row + 1)
    end
  end
  return text
end

--- Breaks a paragraph between words.
---@param text string
---@param indent string
---@param later_indent string?  for the lines after the first
---@return string
function screen.wrap(text, indent, later_indent)
  local width, lines = math.min(screen.size(), 100) - 1, {}
  for word in text:gmatch "%S+" do
    if #lines > 0 and #lines[#lines] + 1 + #word <= width then
      lines[#lines] = lines[#lines] .. " " .. word
    else
      lines[#lines + 1] = (#lines > 0 and later_indent or indent) .. word
    end
  end
  return table.concat(lines, "\n")
end

--- Names in columns, or closer together if those would not fit.
---@param names string[]
---@return string
function screen.columns(names)
  local width, rows = screen.size()
  local widest, lines = 1, {}
  for _, name in ipairs(names) do
    widest = math.max(widest, #name + 2)
  end
  local across = math.max(math.floor(width / widest), 1)
  if #names > across * rows then return screen.clip(screen.wrap(table.concat(names, " "), "")) end
  for i, name in ipairs(names) do
    local row = math.ceil(i / across)
    lines[row] = (lines[row] or "") .. name .. ((i % across == 0 or i == #names) and "" or (" "):rep(widest - #name))
  end
  return table.concat(lines, "\n")
end

return screen
