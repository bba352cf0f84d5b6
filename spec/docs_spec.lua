local H = require "spec.support.helpers"
local neap = require "neap"

local pages, everything = {}, ""
for path in H.shell("ls README.md docs/*.md"):gmatch "%S+" do
  pages[path] = H.read_file(path)
  everything = everything .. pages[path]
end

describe("the docs", function()
  for path, text in pairs(pages) do
    for sample in text:gmatch "```lua\n(.-)```" do
      it("have a sample that runs, in " .. path, function()
        local output, code = H.run(sample)
        assert.equal(0, code, output)
      end)
    end
  end

  it("have a C sample that builds against each library #unsanitized #cpu", function()
    local source = H.temporary_file(pages["docs/c-api.md"]:match "```c\n(.-)```", finally)
    local folder = H.BUILD .. "/lib"
    for _, libraries in ipairs {
      "-L" .. folder .. " -lneap",
      folder .. "/libneap.a -lsleef -lz -ljansson -lcsv -lm -pthread",
    } do
      local build = "${CC:-cc} -std=c11 -Wall -Wextra -Werror -Iruntime/include -x c %s -x none %s -o %s.bin"
      local command = build:format(source, libraries, source)
        .. (" && LD_LIBRARY_PATH=%s %s.bin"):format(folder, source)
      assert.same({ "6\n", 0 }, { H.shell(command) })
    end
  end)

  it("name every op, function and class", function()
    local names = {}
    for _, op in ipairs(neap.ops()) do
      names[op.name] = op.group ~= "internal" or nil
    end
    for _, group in ipairs { neap, neap.nn, neap.optim, neap.io, neap.cuda } do
      for name in pairs(group) do
        names[name] = true
      end
    end
    for name in pairs(names) do
      assert.truthy(everything:find("[`.:]" .. name .. "[`({.: ]"), name)
    end
  end)
end)
