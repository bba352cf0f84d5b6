local H = require "spec.support.helpers"
local ranks = require "spec.support.ranks"

local succeeds = H.succeeds

-- Each rank trains on its share, and by itself on all the rows.
local TRAINING = [[
  neap.seed(1)
  local x, rank, size = neap.randn { 140000, 3 }, dist.rank(), dist.size()
  local y = x:select(2, 1):sin() + x:select(2, 2)
  local function last_row(t, of_rank) return math.floor(#t * (of_rank / size) ^ 2) end
  local function share(t) return t:slice(1, last_row(t, rank - 1) + 1, last_row(t, rank)) end
  local function train(part, distributed, objective)
    return neap.boost.train(part(x), part(y), { rounds = 3, subsample = 0.6, seed = 4, objective = objective,
      distributed = distributed, validation = { part(x), part(y) } })
  end
  for _, objective in ipairs { "regression", neap.nn.huber_loss } do
    local together, history = train(share, true, objective)
    local alone, own_history = train(neap.clone, false, objective)
    assert(together:predict(x):allclose(alone:predict(x), { atol = 1e-5 }))
    assert(math.abs(history.validation[3] - own_history.validation[3]) < 1e-6)
  end

  local function refuses(text, own_x, own_y, options)
    options.distributed = true
    local ok, message = pcall(neap.boost.train, own_x, own_y, options)
    assert(not ok and message:find(text, 1, true), message)
  end
  local eye, ones, calls = neap.eye(2), neap.ones { 2 }, 0
  refuses("columns", neap.ones { 2, rank }, ones, {})
  refuses("max_depth", eye, ones, { max_depth = rank })
  refuses("label 2 in row 1 is neither 0 nor 1", eye, ones * math.min(rank, 2), { objective = "binary" })
  refuses("'seed' must be a whole number", eye, ones, { seed = rank == 2 and 1.5 or 1 })
  refuses("unknown option", eye, ones, rank == 2 and { depth = 1 } or {})
  refuses("has rounds = ", eye, ones, { rounds = rank })
  refuses("bad luck", eye, ones, { base_score = 0, objective = function(scores, own)
    calls = calls + 1
    assert(rank > 1 or calls < 3, "bad luck")
    return (scores - own) ^ 2
  end })
  dist.barrier()
  print "agreed"
]]

describe("trees under mpirun #mpi #cpu", function()
  for _, count in ipairs { 2, 4 } do
    it(
      "are those of one process, and fail on all ranks at once, with " .. count,
      function() assert.equal(count, select(2, succeeds(ranks.run(count, TRAINING)):gsub("agreed", ""))) end
    )
  end

  it("give the example's one-process result", function()
    local folder = H.new_folder()
    finally(function() H.shell("rm -r " .. folder) end)
    require "spec.support.fashion_files"(folder)
    local command, pattern =
      H.HOST .. " scripts/examples/parallel_trees.lua " .. folder, "test loss: (%S+)%s+test accuracy: (%S+)"
    local loss, accuracy = succeeds(H.shell(command)):match(pattern)
    assert.is_true(tonumber(accuracy) > 0.93, accuracy)
    for _, count in ipairs { 2, 4 } do
      assert.same({ loss, accuracy }, { succeeds(ranks.shell(count, command)):match(pattern) })
    end
  end)
end)
