-- neap.show: an image or a heat map in the terminal.
local check = require "neap.check"
local core = require "neap.core"
local ops = require "neap.ops"

local floor, ceil, min, max, huge = math.floor, math.ceil, math.min, math.max, math.huge

---@alias neap.Colour number[]  red, green and blue, from 0 to 1

--- Each gets lighter all the way, so that it also reads in shades.
---@type table<string, neap.Colour[]>
local PALETTES = {
  gray = { { 0, 0, 0 }, { 1, 1, 1 } },
  heat = { { 0.05, 0.03, 0.25 }, { 0.45, 0.1, 0.5 }, { 0.85, 0.25, 0.3 }, { 1, 0.6, 0.1 }, { 1, 1, 0.7 } },
}
local NOT_FINITE = { 0, 1, 0 }
local SHADES = " .:-=+*#%@"
--- A small tensor is enlarged up to this many pixels for each element.
local MOST_ZOOM, SCALE_LENGTH = 4, 10

---@class neap.ShowOptions
---@field low number?
---@field high number?
---@field palette "heat"|"gray"?
---@field color "true"|"256"|"none"?
---@field width integer?
---@field height integer?

--- A host may have withheld `os`.
---@param name string
---@return string
local function environment(name)
  local os = rawget(_G, "os")
  return os and os.getenv and os.getenv(name) or ""
end

--- Only the executable can ask about standard output. Elsewhere standard error stands in for it.
---@return { width: integer, height: integer, color: string }
local function terminal_defaults()
  local package = rawget(_G, "package")
  local open_terminal = package and package.preload and package.preload["neap.terminal"]
  local columns, rows
  if open_terminal then
    columns, rows = open_terminal().size()
  elseif core.stderr_is_terminal() then
    columns, rows = 80, 24
  end
  local name, depth = environment "TERM", environment "COLORTERM"
  local is_plain = not columns or environment "NO_COLOR" ~= "" or name == "" or name == "dumb" or name:find "^vt"
  local color = is_plain and "none" or (depth == "truecolor" or depth == "24bit") and "true" or "256"
  return { width = max((columns or 80) - 1, 1), height = max((rows or 24) - 3, 1), color = color }
end

--- The values that get the two ends of the palette.
---@param t neap.Tensor
---@param planes neap.Tensor  its elements as float64
---@return number low, number high
local function natural_range(t, planes)
  if t:ndim() == 3 and t:dtype() == "uint8" then return 0, 255 end
  local finite = planes:abs():lt(huge)
  if t:dtype() == "bool" or not finite:any() then return 0, 1 end
  local low, high = finite:where(planes, huge):min():item(), finite:where(planes, -huge):max():item()
  if t:ndim() == 3 and low >= 0 and high <= 1 then return 0, 1 end
  return low, high
end

--- Makes `size` pixels along a dimension. Each is the mean of the elements that it covers, so none is passed over.
---@param planes neap.Tensor
---@param dim integer
---@param size integer
---@return neap.Tensor
local function resample(planes, dim, size)
  local length, pixels = planes:size(dim), {}
  for i = 1, size do
    local first = floor((i - 1) * length / size) + 1
    pixels[i] = planes:slice(dim, first, max(first, floor(i * length / size))):mean(dim)
  end
  return ops.tensor.stack(pixels, dim)
end

--- Levels from 0 to 1, or NaN, by plane, row and column. A character is one pixel wide and two high.
---@param t neap.Tensor
---@param settings table  gets `low` and `high` if it lacks them
---@return number[][][]
local function read_levels(t, settings)
  local width, height = t:size(-1), t:ndim() > 1 and t:size(-2) or 1
  local planes = t:detach():to("cpu"):cast("float64"):reshape { -1, height, width }
  local low, high = natural_range(t, planes)
  settings.low, settings.high = settings.low or min(low, settings.high or low), settings.high
  settings.high = settings.high or max(high, settings.low)
  -- Halved, so that no difference overflows. Adding 0 times a value turns an infinity into NaN.
  local span = settings.high / 2 - settings.low / 2
  local levels = span > 0 and ((planes / 2 - settings.low / 2) / span):clamp(0, 1) or 0.5
  levels = planes * 0 + levels
  local zoom = min(settings.width / width, 2 * settings.height / height, MOST_ZOOM)
  zoom = zoom >= 2 and floor(zoom / 2) * 2 or min(zoom, 1)
  local across, down = max(floor(width * zoom + 1e-9), 1), max(floor(height * zoom + 1e-9), 1)
  if settings.color == "none" then down = ceil(down / 2) end
  return resample(resample(levels, 2, down), 3, across):totable()
end

---@param palette neap.Colour[]
---@param level number
---@return neap.Colour
local function blend(palette, level)
  if level ~= level then return NOT_FINITE end
  local place = level * (#palette - 1)
  local below = min(floor(place), #palette - 2)
  local from, to, share = palette[below + 1], palette[below + 2], place - below
  local colour = {}
  for i = 1, 3 do
    colour[i] = from[i] + (to[i] - from[i]) * share
  end
  return colour
end

--- The nearest of 256 colours: a cube with six levels a side (0, 95, then steps of 40), and 24 grays.
---@param red integer
---@param green integer
---@param blue integer
---@return integer
local function indexed(red, green, blue)
  if max(red, green, blue) - min(red, green, blue) < 12 and green > 4 and green < 247 then
    return 232 + min(floor((green - 3) / 10), 23)
  end
  local function step(value)
    return value < 48 and 0 or max(floor((value - 35) / 40), 1)
  end
  return 16 + 36 * step(red) + 6 * step(green) + step(blue)
end

---@param colour neap.Colour
---@param depth string
---@return string  the parameters of an escape sequence
local function colour_code(colour, depth)
  local red, green, blue = floor(colour[1] * 255 + 0.5), floor(colour[2] * 255 + 0.5), floor(colour[3] * 255 + 0.5)
  return depth == "true" and ("2;%d;%d;%d"):format(red, green, blue) or ("5;%d"):format(indexed(red, green, blue))
end

---@param levels number[][][]
---@param settings table
---@return string[] lines
local function draw(levels, settings)
  local function pixel(y, x)
    local level, colour = levels[1][y][x], nil
    if #levels == 3 then
      colour = { level, levels[2][y][x], levels[3][y][x] }
      level = 0.3 * colour[1] + 0.59 * colour[2] + 0.11 * colour[3]
    end
    if settings.color == "none" then
      local shade = level == level and min(floor(level * #SHADES) + 1, #SHADES)
      return shade and SHADES:sub(shade, shade) or "?"
    end
    return colour_code(level == level and colour or blend(PALETTES[settings.palette], level), settings.color)
  end
  local lines, rows, is_plain = {}, #levels[1], settings.color == "none"
  for y = 1, rows, is_plain and 1 or 2 do
    local cells = {}
    for x = 1, #levels[1][y] do
      local below = not is_plain and y < rows and ";48;" .. pixel(y + 1, x) or ""
      cells[x] = is_plain and pixel(y, x) or ("\27[38;%s%sm▀"):format(pixel(y, x), below)
    end
    lines[#lines + 1] = table.concat(cells) .. (is_plain and "" or "\27[0m")
  end
  return lines
end

---@param t neap.Tensor
---@param levels number[][][]
---@param settings table
---@return string
local function caption(t, levels, settings)
  local ramp, note = {}, ""
  for i = 1, SCALE_LENGTH do
    ramp[i] = (i - 1) / (SCALE_LENGTH - 1)
  end
  local sum = core.tensor(levels):sum():item()
  if sum ~= sum then note = ("  %s is NaN or infinite"):format(settings.color == "none" and "?" or "green") end
  local scale = #levels == 3 and "to" or draw({ { ramp, ramp } }, settings)[1]
  return ("%s %s  %.4g %s %.4g%s"):format(t:dtype(), check.shape_text(t), settings.low, scale, settings.high, note)
end

---@param t neap.Tensor
---@param options neap.ShowOptions?
return function(t, options)
  check.shape(t, "show", "'t'", { "w" }, { "h", "w" }, { 1, "h", "w" }, { 3, "h", "w" })
  if t:numel() == 0 then check.fail("show: a tensor of shape %s has nothing to draw", check.shape_text(t)) end
  local defaults = terminal_defaults() --[[@as table]]
  local is_picture = t:ndim() == 3 or t:dtype() == "uint8" or t:dtype() == "bool"
  defaults.palette, defaults.low, defaults.high = is_picture and "gray" or "heat", check.UNSET, check.UNSET
  local settings = check.options(options, defaults, "show")
  check.choice(settings.palette, { "heat", "gray" }, "show", "'palette'")
  check.choice(settings.color, { "true", "256", "none" }, "show", "'color'")
  check.count(settings.width, 1, "show", "'width'")
  check.count(settings.height, 1, "show", "'height'")
  for _, key in ipairs { "low", "high" } do
    local bound = settings[key]
    check.that(
      bound == nil or type(bound) == "number" and math.abs(bound) < huge,
      "show",
      "'" .. key .. "'",
      "a finite number",
      bound
    )
  end
  check.that((settings.low or -huge) < (settings.high or huge), "show", "'high'", "above 'low'", settings.high)
  print(core.scope(function()
    local levels = read_levels(t, settings)
    return table.concat(draw(levels, settings), "\n") .. "\n" .. caption(t, levels, settings)
  end))
end
