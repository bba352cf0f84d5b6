-- A Neovim command, :Similar, that jumps to the line which is most like the one under the cursor.
-- Usage: nvim -c "luafile similar.lua" FILE
local api = rawget(_G, "vim").api
local neap = require "neap"

local BUCKETS, WIDTH = 4096, 256

-- A line is the sum of a random vector for each run of three bytes in it, so lines that share runs point one way.
local vectors = neap.randn { BUCKETS, WIDTH }

---@param lines string[]
---@return neap.Tensor  a unit vector for each
local function directions(lines)
  local runs, starts = {}, {}
  for i, line in ipairs(lines) do
    starts[i] = #runs + 1
    for first = 1, #line - 2 do
      local a, b, c = line:byte(first, first + 2)
      runs[#runs + 1] = (a * 961 + b * 31 + c) % BUCKETS + 1
    end
  end
  local sums = neap.nn.embedding_bag(runs, vectors, starts, { mode = "sum" })
  return neap.nn.rms_norm(sums) / math.sqrt(WIDTH)
end

api.nvim_create_user_command("Similar", function()
  local all, here = directions(api.nvim_buf_get_lines(0, 0, -1, true)), api.nvim_win_get_cursor(0)[1]
  local likeness = all:matmul(all[here])
  likeness[here] = -1
  local best = likeness:argmax(1):item()
  api.nvim_win_set_cursor(0, { best, 0 })
  print(("line %d is %.0f%% alike"):format(best, 100 * likeness[best]))
end, {})
