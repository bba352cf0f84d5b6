-- neap.plot: curves in the terminal.
local check = require "neap.check"

local floor, min, max, huge = math.floor, math.min, math.max, math.huge

--- A character is a grid of dots, as in Braille, where these are the bits of each column from the top.
local DOTS_ACROSS, DOTS_DOWN = 2, 4
local DOT_BITS = { [0] = { [0] = 1, 2, 4, 64 }, { [0] = 8, 16, 32, 128 } }
--- Several series are told apart by shape, which survives in a log, unlike colour.
local MARKERS = { "*", "o", "+", "x", "#", "@", "%", "=" }

---@alias neap.Series { name: string, values: number[] }

---@param value any
---@return boolean
local function is_point(value)
  return type(value) == "number" or check.is_tensor(value) and value:numel() == 1
end

---@param source any
---@param what string
---@return number[]
local function read_values(source, what)
  if check.is_tensor(source) then
    check.shape(source, "plot", what, { "n" })
    return source:cast("float64"):totable()
  end
  check.that(type(source) == "table", "plot", what, "an array or a vector", source)
  local values, count = {}, 0
  for _ in pairs(source) do
    count = count + 1
  end
  for i = 1, count do
    local value = source[i]
    if not is_point(value) then check.that(false, "plot", ("item %d of %s"):format(i, what), "a number", value) end
    values[i] = type(value) == "number" and value or value:cast("float64"):item()
  end
  return values
end

---@param source any
---@return neap.Series[]
local function read_series(source)
  if type(source) ~= "table" or next(source) == nil or is_point(source[1]) then
    return { { name = "", values = read_values(source, "'values'") } }
  end
  local series = {}
  for i, key in ipairs(check.sorted_keys(source)) do
    series[i] = { name = tostring(key), values = read_values(source[key], ("series '%s'"):format(tostring(key))) }
  end
  if #series > #MARKERS then check.fail("plot: can tell %d series apart, got %d", #MARKERS, #series) end
  return series
end

--- Where a value lies on the vertical axis, or nil if it has no place there. Halved, so that no difference overflows.
---@param value number
---@param log boolean
---@return number?
local function level_of(value, log)
  if value > (log and 0 or -huge) and value < huge then return log and math.log(value) or value / 2 end
end

---@param series neap.Series[]
---@param log boolean
---@return number low, number high, integer length
local function extent(series, log)
  local low, high, length = huge, -huge, 0
  for _, one in ipairs(series) do
    length = max(length, #one.values)
    for _, value in ipairs(one.values) do
      local level = level_of(value, log)
      low, high = min(low, level or low), max(high, level or high)
    end
  end
  return low, high, length
end

---@class neap.Canvas
---@field width integer  in characters
---@field height integer
---@field log boolean
---@field low number  level
---@field high number
---@field length integer  of the longest series
---@field dots table<integer, integer>  by character, row after row
---@field markers table<integer, string>
---@field gaps table<integer, boolean>  the columns that have a value with no place

---@param canvas neap.Canvas
---@param x number  in dots from the left
---@param y number  in dots from the top
---@param marker string?
local function put_dot(canvas, x, y, marker)
  x, y = floor(x + 0.5), floor(y + 0.5)
  local cell = floor(y / DOTS_DOWN) * canvas.width + floor(x / DOTS_ACROSS)
  local dots, dot = canvas.dots[cell] or 0, DOT_BITS[x % DOTS_ACROSS][y % DOTS_DOWN]
  local is_set = dots % (2 * dot) >= dot
  canvas.dots[cell] = is_set and dots or dots + dot
  canvas.markers[cell] = marker
end

--- Joins each value to the one before. Every value is drawn, so one spike among a million shows.
---@param canvas neap.Canvas
---@param values number[]
---@param marker string?
---@return integer skipped, integer? first_skipped
local function draw(canvas, values, marker)
  local right, bottom = canvas.width * DOTS_ACROSS - 1, canvas.height * DOTS_DOWN - 1
  local span, skipped, first_skipped, last_x, last_y = canvas.high - canvas.low, 0, nil, nil, nil
  for i, value in ipairs(values) do
    local x, level = (i - 1) / max(canvas.length - 1, 1) * right, level_of(value, canvas.log)
    local y = level and (span > 0 and (canvas.high - level) / span or 0.5) * bottom
    if y then
      local across, down = x - (last_x or x), y - (last_y or y)
      local pieces = max(math.ceil(max(across, math.abs(down))), 1)
      for back = 0, pieces - 1 do
        put_dot(canvas, x - across * back / pieces, y - down * back / pieces, marker)
      end
    else
      skipped, first_skipped, canvas.gaps[floor((x + 0.5) / DOTS_ACROSS)] = skipped + 1, first_skipped or i, true
    end
    last_x, last_y = y and x, y
  end
  return skipped, first_skipped
end

--- The values at the top, the middle and the bottom, by row, with as many digits as it takes for them to differ.
---@param canvas neap.Canvas
---@return table<integer, string>
local function axis_labels(canvas)
  local function text(share, digits)
    local level = canvas.high * (1 - share) + canvas.low * share
    return ("%." .. digits .. "g"):format(canvas.log and math.exp(level) or 2 * level)
  end
  local middle, digits = floor(canvas.height / 2), 4
  if canvas.low == canvas.high then return { [middle] = text(0, digits) } end
  while digits < 17 and (text(0, digits) == text(0.5, digits) or text(0.5, digits) == text(1, digits)) do
    digits = digits + 1
  end
  local labels = { [middle] = text((middle * DOTS_DOWN + 1.5) / (canvas.height * DOTS_DOWN - 1), digits) }
  labels[0], labels[canvas.height - 1] = text(0, digits), text(1, digits)
  return labels
end

--- In UTF-8.
---@param dots integer
---@return string
local function braille(dots)
  return string.char(0xE2, 0xA0 + floor(dots / 64), 0x80 + dots % 64)
end

---@param canvas neap.Canvas
---@param lines string[]  to add to
local function render(canvas, lines)
  local labels, margin = axis_labels(canvas), 0
  for _, label in pairs(labels) do
    margin = max(margin, #label)
  end
  local function add_line(label, edge, character_at)
    local line = { (" "):rep(margin - #label), label, edge }
    for column = 0, canvas.width - 1 do
      line[#line + 1] = character_at(column)
    end
    lines[#lines + 1] = table.concat(line):gsub(" +$", "")
  end
  for row = 0, canvas.height - 1 do
    add_line(labels[row] or "", labels[row] and " ┤" or " │", function(column)
      local cell = row * canvas.width + column
      return canvas.markers[cell] or canvas.dots[cell] and braille(canvas.dots[cell]) or " "
    end)
  end
  add_line("", " └", function(column)
    return canvas.gaps[column] and "!" or "─"
  end)
  local last = canvas.length > 1 and ("%d"):format(canvas.length) or ""
  lines[#lines + 1] = (" "):rep(margin + 2) .. "1" .. (last ~= "" and (" "):rep(canvas.width - 1 - #last) .. last or "")
end

---@alias neap.PlotOptions { title: string?, width: integer?, height: integer?, log: boolean? }

--- Prints values against their positions, and returns that text.
---@param values any  an array or a vector, or a table of them by name
---@param options neap.PlotOptions?
---@return string
return function(values, options)
  local settings = check.options(options, { title = "", width = 64, height = 13, log = false }, "plot")
  for key, least in pairs { width = 12, height = 3 } do
    check.count(settings[key], least, "plot", "'" .. key .. "'")
    check.between(settings[key], least, 1000, "plot", "'" .. key .. "'")
  end
  local series, lines, notes = read_series(values), { settings.title ~= "" and settings.title or nil }, {}
  local canvas = { width = settings.width, height = settings.height, log = settings.log }
  canvas.low, canvas.high, canvas.length = extent(series, settings.log)
  canvas.dots, canvas.markers, canvas.gaps = {}, {}, {}
  local legend, reason = {}, settings.log and "NaN, infinite or not above 0" or "NaN or infinite"
  for i, one in ipairs(series) do
    local marker = #series > 1 and MARKERS[i] or nil
    local skipped, first = draw(canvas, one.values, marker)
    legend[i] = marker and marker .. " " .. one.name or one.name
    if skipped > 0 then
      local owner = one.name ~= "" and one.name .. ": " or ""
      notes[#notes + 1] = ("! %s%d %s, the first at %d"):format(owner, skipped, reason, first)
    end
  end
  if canvas.low <= canvas.high then
    render(canvas, lines)
  else
    lines[#lines + 1] = "nothing to plot"
  end
  if legend[1] ~= "" then table.insert(notes, 1, table.concat(legend, "   ")) end
  local text = table.concat(lines, "\n") .. (#notes > 0 and "\n" or "") .. table.concat(notes, "\n")
  print(text)
  return text
end
