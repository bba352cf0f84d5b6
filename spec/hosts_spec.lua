-- neap inside real hosts. Those that are not installed are left out.
local H = require "spec.support.helpers"

local EXAMPLES = "scripts/examples/hosts/"
local WITH_MODULE = ('LUA_CPATH="$(realpath %s)/lua/?.so;;" timeout 120 '):format(H.BUILD)

local function run(command)
  local output, code = H.shell(command)
  assert.equal(0, code, output)
  return output
end

local function if_installed(programs, name, test)
  if select(2, H.shell("for p in " .. programs .. "; do command -v $p || exit; done")) == 0 then it(name, test) end
end

describe("#hosts #cpu #unsanitized", function()
  it("a C simulation lends its particles, and keeps the weights and optimizer when its script changes", function()
    -- This version keeps a view past its frame, then breaks its own file, and then mends it.
    local steer = H.read_file(EXAMPLES .. "particles/steer.lua")
    local script = H.temporary_file(("local update = (function(...) %s end)(...)"):format(steer) .. [[
      local frame, path, stale = 0, debug.getinfo(1).source:sub(2)
      local function rewrite(text) local file = io.open(path, "w") file:write(text) file:close() end
      return function(particles)
        update(particles)
        frame = frame + 1
        if frame == 1 then stale = particles[1] elseif frame == 2 then print(stale:sum()) end
        if frame == 100 then rewrite "this is no Lua" end
        if frame == 200 then rewrite(io.open "scripts/examples/hosts/particles/steer.lua":read "*a") end
      end]], finally)
    local build = "${CC:-cc} -Wall -Wextra -Werror -Iruntime/include %sparticles/simulation.c %s/lua/neap.so"
      .. " $(pkg-config --cflags --libs luajit) -lm -o %s.bin"
    run(build:format(EXAMPLES, H.BUILD, script))
    local output = run(("LD_LIBRARY_PATH=%s/lib %s.bin %s 361"):format(H.BUILD, script, script))
    for _, expected in ipairs { "after 0 steps", "has been revoked", "near 'is'", "after 200 steps" } do
      assert.matches(expected, output, 1, true)
    end
    assert.is_true(tonumber(output:match "frame 360: mean distance (%S+)") < 0.3, output)
  end)

  it("neap.h compiles as C++, and its names link", function()
    local source =
      H.temporary_file('#include "neap.h"\nint main() { return neap_integer(neap_now() > 0).count; }', finally)
    local build = "${CXX:-c++} -std=c++11 -Wall -Wextra -pedantic -Werror -Iruntime/include -x c++ %s"
      .. " -L%s/lib -lneap -o %s.bin"
    run(build:format(source, H.BUILD, source))
  end)

  if_installed("love xvfb-run", "a LÖVE game's fish learn while it plays", function()
    local picture = H.temporary_file("", finally)
    local output = run(WITH_MODULE .. "xvfb-run -a love " .. EXAMPLES .. "love_fish 900 " .. picture)
    local first, last, distance = output:match "from (%S+) to (%S+), and the fish are (%S+)"
    assert.is_true(tonumber(last) < 0.6 * tonumber(first) and tonumber(distance) < 0.6, output)
    assert.equal("\137PNG", H.read_file(picture):sub(1, 4))
  end)

  if_installed("love", "love.thread workers share an accumulator", function()
    local output = run(WITH_MODULE .. "love " .. EXAMPLES .. "love_threads")
    assert.matches("360000 rolls in 60 batches", output)
  end)

  if_installed("love", "a LÖVE channel refuses each kind of object, instead of crashing", function()
    local main = H.temporary_file(
      [[local neap = require "neap"
      local channel, x = love.thread.newChannel(), neap.ones { 100 }
      local _ = x[1]
      for _, object in ipairs { x, { x }, neap.list(), neap.accumulator(), neap.concat_builder { 1 } } do
        print(pcall(channel.push, channel, object) and "pushed" or "refused")
      end
      love.event.quit()]],
      finally
    )
    local folder =
      "%s.d && mkdir $d && cp %s $d/main.lua && cp %slove_threads/conf.lua $d && %s love $d; s=$?; rm -r $d; exit $s"
    assert.matches(("refused\n"):rep(5), run("d=" .. folder:format(main, main, EXAMPLES, WITH_MODULE)))
  end)

  if_installed("nvim", "Neovim requires it", function()
    local text = H.temporary_file("the cat sat on the mat\n\nstocks fell sharply\na cat sat on a hat\n", finally)
    local nvim = "nvim --headless -n -u NONE -i NONE -c 'luafile %sneovim/similar.lua' -c Similar -c quit %s"
    assert.matches("line 4 is %d+%% alike", run(WITH_MODULE .. nvim:format(EXAMPLES, text)))
  end)
end)
