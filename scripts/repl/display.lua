-- The values of an entry as text, a screenful at most. A table reads like its constructor.
local KEYWORDS = require("repl.entries").KEYWORDS
local screen = require "repl.screen"

local display = {}

--- More keys than this would not fit any screen, so they are not gathered or sorted.
local MOST_KEYS, MOST_DEPTH = 2000, 4
local ESCAPES = { ["\n"] = "\\n", ["\t"] = "\\t", ["\r"] = "\\r", ['"'] = '\\"', ["\\"] = "\\\\" }

---@param value any
---@return boolean
local function is_plain_table(value)
  local meta = debug.getmetatable(value)
  return type(value) == "table" and not (meta and rawget(meta, "__tostring"))
end

---@param text string
---@return string
local function quoted(text)
  return '"' .. text:gsub('[%c"\\]', function(c)
    return ESCAPES[c] or ("\\%03d"):format(c:byte())
  end) .. '"'
end

--- One value that cannot be printed must not hide the others.
---@param value any
---@return string
local function text_of(value)
  local ok, text = pcall(tostring, value)
  if ok and type(text) == "string" then return text end
  return ("<%s>"):format(not ok and type(text) == "string" and text or "__tostring gave no string")
end

--- One short line for what is not a plain table.
---@param value any
---@return string
local function summary(value)
  if type(value) == "string" then return quoted(screen.shorten(value, 60)) end
  return type(value) == "function" and "function" or screen.shorten(text_of(value):match "[^\n]*", 100)
end

---@param t table
---@return any[] keys  those of the array first
---@return integer array_length, integer count
local function keys_of(t)
  local keys, others, count = {}, {}, 0
  while #keys < MOST_KEYS and rawget(t, #keys + 1) ~= nil do
    keys[#keys + 1] = #keys + 1
  end
  local length = #keys
  for key in next, t do
    local in_array = type(key) == "number" and key >= 1 and key <= length and key % 1 == 0
    count = count + 1
    if not in_array and length + #others < MOST_KEYS then others[#others + 1] = key end
  end
  table.sort(others, function(a, b)
    if type(a) ~= type(b) then return type(a) < type(b) end
    return (type(a) == "number" or type(a) == "string") and a < b
  end)
  return table.move(others, 1, #others, length + 1, keys), length, count
end

---@param key any
---@return string
local function label(key)
  if type(key) == "string" and key:find "^[%a_][%w_]*$" and not KEYWORDS[key] then return key .. " = " end
  return "[" .. summary(key) .. "] = "
end

--- Nil if it takes more than `room` characters.
---@param value any
---@param room integer
---@param enclosing table<table, boolean>
---@return string?
local function on_one_line(value, room, enclosing)
  if room < 1 then return nil end
  local text = enclosing[value] and "<cycle>" or not is_plain_table(value) and summary(value)
  if text then return #text <= room and text or nil end
  local keys, length = keys_of(value)
  local items = {}
  enclosing[value], room = true, room - 2
  for i, key in ipairs(keys) do
    local prefix = i > length and label(key) or ""
    local item = on_one_line(rawget(value, key), room - #prefix - 2, enclosing)
    if not item then break end
    items[i], room = prefix .. item, room - #prefix - #item - 2
  end
  enclosing[value] = nil
  if #items < #keys then return nil end
  return #items == 0 and "{}" or "{ " .. table.concat(items, ", ") .. " }"
end

--- The lines of a value that follows `prefix`. The items of an array share lines.
---@param value any
---@param prefix string
---@param rows integer  the most lines
---@param enclosing table<table, boolean>
---@param depth integer
---@return string[]
local function lines_of(value, prefix, rows, enclosing, depth)
  local width = screen.size() - 2
  local line = on_one_line(value, width - #prefix, enclosing)
  if line or enclosing[value] or not is_plain_table(value) then
    return { screen.shorten(prefix .. (line or enclosing[value] and "<cycle>" or summary(value)), width) }
  end
  local keys, length, count = keys_of(value)
  if rows < 4 or depth == MOST_DEPTH then return { ("%s{ ... %d items }"):format(prefix, count) } end
  local lines, indent, can_share = { prefix .. "{" }, ("  "):rep(depth + 1), false
  enclosing[value] = true
  for i, key in ipairs(keys) do
    local item, left = rawget(value, key), rows - 1 - #lines - (i < count and 1 or 0)
    local beside = can_share and i <= length and on_one_line(item, width - #lines[#lines] - 1, enclosing)
    if beside then
      lines[#lines] = ("%s %s,"):format(lines[#lines], beside)
    elseif left < 1 then
      lines[#lines + 1] = ("%s... %d more"):format(indent, count - i + 1)
      break
    else
      local share = math.max(math.floor(left / (count - i + 1)), left - (count - i), 1)
      local own = lines_of(item, indent .. (i > length and label(key) or ""), share, enclosing, depth + 1)
      own[#own], can_share = own[#own] .. ",", i <= length and #own == 1
      table.move(own, 1, #own, #lines + 1, lines)
    end
  end
  enclosing[value] = nil
  lines[#lines + 1] = indent:sub(3) .. "}"
  return lines
end

---@param values { n: integer, [integer]: any }
---@return string
function display.values(values)
  local texts, separator, rows = {}, "\t", select(2, screen.size())
  for i = 1, values.n do
    local value = values[i]
    texts[i] = is_plain_table(value) and table.concat(lines_of(value, "", math.floor(rows / values.n), {}, 0), "\n")
      or text_of(value)
    if texts[i]:find "\n" then separator = "\n" end
  end
  return screen.clip(table.concat(texts, separator))
end

return display
