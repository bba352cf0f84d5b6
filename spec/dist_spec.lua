local H = require "spec.support.helpers"
local ranks = require "spec.support.ranks"

local COLLECTIVES = " spec/support/collectives.lua"

local succeeds = H.succeeds

local function occurrences(pattern, text) return select(2, text:gsub(pattern, "")) end

local function check_collectives(count, host)
  local output = succeeds(ranks.shell(count, host .. COLLECTIVES))
  assert.equal(count, occurrences("rank %d of " .. count .. " is done", output), output)
end

describe("neap.dist without mpirun", function()
  it(
    "is one rank, with the same rules",
    function() assert.equal("rank 1 of 1 is done\n", succeeds(H.shell(H.HOST .. COLLECTIVES))) end
  )

  it(
    "loads no MPI, and keeps its threads #cpu",
    function()
      succeeds(H.run [[
      neap.set_threads(7)
      require("neap.dist").barrier()
      assert(neap.threads() == 7 and not io.open("/proc/self/maps"):read("*a"):find "libmpi")]])
    end
  )

  it("needs the MPI module only as one of several ranks #cpu #program", function()
    local copy = H.temporary_file("", finally) .. ".d"
    -- An empty one, lest the loader find one that is installed.
    local module = ("libneap-mpi-%s.so"):format(require("neap").version)
    succeeds(H.shell(("mkdir %s && cp %s %s && touch %s/%s"):format(copy, H.HOST, copy, copy, module)))
    local command = copy .. [[/neap -e 'print(require("neap.dist").size())']]
    local alone, launched = H.shell(command), H.shell("OMPI_COMM_WORLD_SIZE=1 " .. command)
    local output, code = H.shell("OMPI_COMM_WORLD_SIZE=2 " .. command)
    H.shell("rm -r " .. copy)
    assert.same({ "1\n", "1\n", 1 }, { alone, launched, code })
    assert.matches("one of several ranks, but neap's MPI module cannot be loaded", output, 1, true)
  end)

  it("can be withheld, before it would load anything #cpu", function()
    local code = "neap.withhold 'dist' print(pcall(require, 'neap.dist'))"
    assert.matches("has withheld 'dist'", succeeds(H.shell("OMPI_COMM_WORLD_SIZE=2 " .. H.command(code))))
  end)
end)

if not ranks.available() then return end

describe("neap.dist #cuda", function()
  it("stages a GPU's tensors through the host", function() check_collectives(2, H.HOST) end)
end)

describe("neap.dist under mpirun #mpi #cpu", function()
  for _, count in ipairs { 2, 3, 4 } do
    it("works, and fails on all ranks at once, with " .. count, function() check_collectives(count, H.HOST) end)
  end

  for _, host in ipairs { "luajit", "lua5.4" } do
    it("works in " .. host .. " #unsanitized", function() check_collectives(2, host) end)

    it("ends the job after an error in " .. host .. " #unsanitized", function()
      local output, code = ranks.run(2, "assert(dist.rank() == 1, 'bad luck') dist.barrier()", host)
      assert.same({ 1, 1 }, { code, occurrences("bad luck", output) }, output)
    end)
  end

  local DEATHS = {
    ["raises"] = { "error 'bad luck'", "bad luck" },
    ["exits with a failure"] = { "os.exit(3)", "non%-zero" },
    ["exits with success"] = { "os.exit(0)", "barrier: rank 2 has ended" },
    ["is killed"] = { "os.execute 'kill -9 $PPID'", "signal 9" },
    ["reaches the end of its script"] = { "return", "barrier: rank 2 has ended" },
  }
  for name, death in pairs(DEATHS) do
    it("ends the job if one rank " .. name, function()
      local output, code = ranks.run(3, ("if dist.rank() == 2 then %s end dist.barrier()"):format(death[1]))
      assert.are_not.equal(0, code, output)
      assert.matches(death[2], output)
    end)
  end

  it("ends the job after an error even if the others never call again", function()
    local output, code = ranks.run(2, "assert(dist.rank() == 1, 'bad luck') require('neap.thread').sleep(1000)")
    assert.equal(1, code, output)
  end)

  it("ends the job even if the others catch that a rank has ended", function()
    local output, code =
      ranks.run(2, "while dist.rank() == 1 do pcall(dist.barrier) require('neap.thread').sleep(1) end")
    assert.are_not.equal(0, code, output)
  end)

  it(
    "lets ranks end at different times, and by os.exit",
    function() succeeds(ranks.run(2, "if dist.rank() == 1 then os.exit(0) end require('neap.thread').sleep(0.05)")) end
  )

  it("gives each rank its share of the cores, and a progress bar's last line", function()
    local cores = tonumber((H.run "print(neap.threads())"))
    local code = "print('threads', neap.threads()) for _ in neap.progress(3, 'bar') do end"
    local output = succeeds(ranks.run(2, code, "--bind-to none " .. H.HOST))
    assert.equal(2, occurrences(("threads\t%d\n"):format(math.max(math.floor(cores / 2), 1)), output), output)
    assert.same({ 2, 0 }, { occurrences("bar %[#+%] 3/3", output), occurrences("\27", output) }, output)
  end)

  it("belongs to one Lua state at a time, on any thread", function()
    local code = [[
      local thread = require "neap.thread"
      local function sum()
        local dist = require "neap.dist"
        return dist.all_reduce(require("neap").tensor(dist.rank())):item()
      end
      assert(thread.start(sum):join() == 3 and sum() == 3)
      local worker = thread.start(sum)
      print(pcall(worker.join, worker))]]
    local output = succeeds(ranks.shell(2, H.command(code)))
    assert.equal(2, occurrences("another Lua state of this process has it", output), output)
  end)

  it("leaves MPI to a host that started it #unsanitized", function()
    local program = H.temporary_file("", finally) .. ".bin"
    local build = "mpicc -Wall -Wextra -Werror -Iruntime/include spec/support/mpi_host.c -L%s/lib -lneap -o %s"
    succeeds(H.shell(build:format(H.BUILD, program)))
    local command = ("env LD_LIBRARY_PATH=%s/lib %s"):format(H.BUILD, program)
    local output = succeeds(ranks.shell(2, command))
    assert.equal(2, occurrences("undisturbed, with a sum of 3", output), output)
    assert.equal(2, occurrences("afterwards: all_reduce: this rank has left its team", output), output)
    assert.matches("all_reduce: rank 2 has ended", succeeds(ranks.shell(2, command .. " early")))
  end)

  it("trains the example's MLP as one process does", function()
    local folder = H.new_folder()
    finally(function() H.shell("rm -r " .. folder) end)
    require "spec.support.fashion_files"(folder)
    local command = ("%s scripts/examples/data_parallel.lua %s"):format(H.HOST, folder)
    local function results(output, code)
      assert.equal(1, occurrences("test loss", succeeds(output, code)), output)
      return tonumber(output:match "test loss: (%S+)"), tonumber(output:match "test accuracy: (%S+)")
    end
    local expected_loss, expected_accuracy = results(H.shell(command))
    assert.is_true(expected_accuracy > 0.9)
    for _, count in ipairs { 2, 3, 4 } do
      local loss, accuracy = results(ranks.shell(count, command))
      assert.near(expected_loss, loss, 1e-4 * expected_loss)
      assert.equal(expected_accuracy, accuracy)
    end
  end)
end)
