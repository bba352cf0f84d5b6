-- A tensor as text: its dtype and shape, then as many of its elements as fit a screen.
local check = require "neap.check"
local core = require "neap.core"

local WIDTH, HEIGHT = 80, 22
local MOST_COLUMNS, MOST_ROWS, MOST_ROWS_IN_BATCH = 26, 16, 7
local GAP = "..."

--- The positions to show of `count`, with `false` where some are left out.
---@param count integer
---@param most integer
---@return (integer|false)[]
local function shown(count, most)
  local positions, edge = {}, math.floor((most - 1) / 2)
  for i = 1, count <= most and count or edge do
    positions[i] = i
  end
  if count > most then
    positions[edge + 1] = false
    for i = count - edge + 1, count do
      positions[#positions + 1] = i
    end
  end
  return positions
end

--- One format for all, so that columns line up.
---@param values any[]
---@return string
local function real_format(values)
  local smallest, largest, whole = math.huge, 0, true
  for _, value in ipairs(values) do
    local size = math.abs(value)
    if size > 0 and size < math.huge then
      smallest, largest, whole = math.min(smallest, size), math.max(largest, size), whole and size % 1 == 0
    end
  end
  if whole and largest < 1e9 then return "%.0f" end
  return (largest >= 1e6 or largest < 1e-2 or smallest < 5e-5) and "%.4e" or "%.4f"
end

---@param value any
---@param format string
---@return string
local function element_text(value, format)
  if type(value) == "number" then return value ~= value and "nan" or format:format(value) end
  return (tostring(value):gsub("LL$", ""))
end

---@param shape integer[]
---@param matrix integer  its place among all the matrices, from 1
---@return string
local function matrix_title(shape, matrix)
  local title, rest = "", matrix - 1
  for dim = #shape - 2, 1, -1 do
    title, rest = ("[%d]%s"):format(rest % shape[dim] + 1, title), math.floor(rest / shape[dim])
  end
  return title
end

--- Each line is a text, or the offset of a row's first element.
---@param shape integer[]
---@param numel integer
---@return (string|integer)[]
local function plan_lines(shape, numel)
  local cols, rows, in_batch = shape[#shape] or 1, shape[#shape - 1] or 1, #shape > 2
  local shown_rows = shown(rows, in_batch and numel > rows * cols and MOST_ROWS_IN_BATCH or MOST_ROWS)
  local most_matrices = math.max(3, math.floor(HEIGHT / (#shown_rows + 1)))
  local lines = {}
  for _, matrix in ipairs(shown(numel / (rows * cols), most_matrices)) do
    if in_batch then lines[#lines + 1] = matrix and matrix_title(shape, matrix) or GAP end
    for _, row in ipairs(matrix and shown_rows or {}) do
      lines[#lines + 1] = row and ((matrix - 1) * rows + row - 1) * cols or "  " .. GAP
    end
  end
  return lines
end

--- The texts of the given columns in each row, by offset, and the widest of them.
---@param t neap.Tensor
---@param lines (string|integer)[]
---@param columns (integer|false)[]
---@return table<integer, string> texts, integer width
local function read_cells(t, lines, columns)
  local offsets, values = {}, {}
  for _, line in ipairs(lines) do
    for _, column in ipairs(type(line) == "number" and columns or {}) do
      if column then
        offsets[#offsets + 1] = line + column - 1
        values[#values + 1] = core.peek(t, line + column - 1)
      end
    end
  end
  local format, texts, width = t:dtype():find "float" and real_format(values) or "%d", {}, 1
  for i, offset in ipairs(offsets) do
    texts[offset] = element_text(values[i], format)
    width = math.max(width, #texts[offset])
  end
  return texts, width
end

---@param t neap.Tensor
---@return string
return function(t)
  local alive, shape = pcall(core.shape, t)
  if not alive then return "tensor (freed)" end
  local title = ("tensor %s %s"):format(t:dtype(), check.shape_text(t))
  if t:device() ~= "cpu" then title = title .. " on " .. t:device() end
  if t:numel() == 0 then return title end
  local readable, problem = pcall(core.peek, t, 0)
  if not readable and tostring(problem):find "has been revoked" then return title .. " (revoked)" end
  if not readable then error(problem, 0) end

  local lines, cols = plan_lines(shape, t:numel()), shape[#shape] or 1
  local texts, width = read_cells(t, lines, shown(cols, MOST_COLUMNS))
  if #shape == 0 then return title .. " " .. texts[0] end
  local fit = math.min(math.floor(WIDTH / (width + 2)), MOST_COLUMNS)
  local columns = shown(cols, cols <= fit and fit or math.min(math.floor((WIDTH - 5) / (width + 2)) + 1, fit))

  local out = { title }
  for _, line in ipairs(lines) do
    local cells = {}
    for i, column in ipairs(type(line) == "number" and columns or {}) do
      local text = column and texts[line + column - 1]
      cells[i] = text and (" "):rep(width + 2 - #text) .. text or "  " .. GAP
    end
    out[#out + 1] = type(line) == "string" and line or table.concat(cells)
  end
  return table.concat(out, "\n")
end
