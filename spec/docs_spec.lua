local H = require "spec.support.helpers"
local neap = require "neap"

local pages, everything = {}, ""
for path in H.shell("ls README.md docs/*.md"):gmatch "%S+" do
  pages[path] = H.read_file(path)
  everything = everything .. pages[path]
end

-- A sample that requires nothing goes on from the one before it.
local function scripts_of(text)
  local scripts = {}
  for sample in text:gmatch "```lua\n(.-)```" do
    local before = sample:find "require" and "" or table.remove(scripts)
    scripts[#scripts + 1] = before .. sample
  end
  return scripts
end

local function prose_of(text) return (text:gsub("```.-```", "")) end

-- As GitHub makes them.
local function anchors_of(text)
  local anchors = {}
  for heading in ("\n" .. prose_of(text)):gmatch "\n#+ ([^\n]*)" do
    anchors[heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true
  end
  return anchors
end

-- Each link's path from the root, and its anchor.
local function links_of(path)
  local links = {}
  for file, anchor in prose_of(pages[path]):gmatch "%]%(([^#):]*)#?([^):]*)%)" do
    local target = file == "" and path or (path:match "^.*/" or "") .. file
    links[#links + 1] = { path = target:gsub("^docs/%.%./", ""), anchor = anchor }
  end
  return links
end

describe("the docs", function()
  for path, text in pairs(pages) do
    for _, script in ipairs(scripts_of(text)) do
      it("have a sample that runs, in " .. path, function() H.succeeds(H.run(script)) end)
    end
  end

  it("have links that lead somewhere #cpu", function()
    local broken = {}
    for path in pairs(pages) do
      for _, link in ipairs(links_of(path)) do
        local file = io.open(link.path)
        local found = file and file:close() and (link.anchor == "" or anchors_of(pages[link.path])[link.anchor])
        broken[#broken + 1] = not found and ("%s: %s#%s"):format(path, link.path, link.anchor) or nil
      end
    end
    assert.same({}, broken)
  end)

  it("are all listed in the README", function()
    for path in pairs(pages) do
      assert.truthy(path == "README.md" or pages["README.md"]:find("](" .. path .. ")", 1, true), path)
    end
  end)

  it("have a C sample that builds against each library #unsanitized #cpu", function()
    local source = H.temporary_file(pages["docs/c-api.md"]:match "```c\n(.-)```", finally)
    local folder = H.BUILD .. "/lib"
    for _, libraries in ipairs {
      "-L" .. folder .. " -lneap",
      "-x none " .. folder .. "/libneap.a -lsleef -lz -ljansson -lcsv -lm -pthread",
    } do
      local build = "${CC:-cc} -std=c11 -Wall -Wextra -Werror -Iruntime/include -x c %s %s -o %s.bin"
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
