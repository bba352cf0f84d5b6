local H = require "spec.support.helpers"
local neap = require "neap"

for name, argument in pairs { save = "{ t = %s }", save_npy = "%s" } do
  describe(name .. " #cpu", function()
    local folder, path
    local function save(to, value)
      local t = neap.tensor { value }
      neap.io[name](to, name == "save" and { t = t } or t)
    end
    local function value_in(file) return (name == "save" and neap.io.load(file).t or neap.io.load_npy(file)):item() end
    local function command(to, tensor)
      local code = ("neap.io.%s(%q, %s)"):format(name, to, argument:format(tensor))
      return H.command(code)
    end
    local function listing() return (H.shell("ls -A " .. folder)) end

    before_each(function()
      folder = H.new_folder()
      path = folder .. "/file"
      save(path, 1)
    end)
    after_each(function() os.execute("rm -rf " .. folder) end)

    it("leaves the old file, and no other, when it runs out of room", function()
      local output, code = H.shell("ulimit -f 64; " .. command(path, "neap.ones { 100000 }"))
      assert.equal(1, code, output)
      assert.truthy(output:find("'" .. path .. "' cannot be written: File too large", 1, true), output)
      assert.same({ 1, "file\n" }, { value_in(path), listing() })
    end)

    it("leaves the old file when it is killed half way", function()
      -- The kill comes once a file is open in the folder, where the process first has 128 MB to gather.
      local script = [[%s & pid=$!
        until ls -l /proc/$pid/fd | grep -q %s || ! kill -0 $pid; do :; done; kill -9 $pid; wait $pid]]
      local large = "neap.ones({ 1 }):expand { 2 ^ 25 }"
      for _ = 1, 5 do
        local _, code = H.shell(script:format(command(path, large), folder))
        if code == 137 and H.shell("find " .. path .. " -size +1M") == "" then
          return assert.equal(1, value_in(path))
        end
        -- It won the race, so its file is whole.
        assert.equal(2 ^ 25, (name == "save" and neap.io.load(path).t or neap.io.load_npy(path)):numel())
        save(path, 1)
      end
      error "no kill came in time"
    end)

    it("keeps the permissions, and gives a new file the usual ones", function()
      H.shell("chmod 640 " .. path)
      save(path, 2)
      H.shell("umask 002; " .. command(path .. "2", "neap.ones { 1 }"))
      assert.same({ 2, "640\n664\n" }, { value_in(path), (H.shell(("stat -c %%a %s %s2"):format(path, path))) })
    end)

    it("follows links, even to a file that is not there yet", function()
      H.shell("cd " .. folder .. " && mkdir in && ln -s ../file in/a && ln -s in/a b && ln -s new c && ln -s d d")
      save(folder .. "/b", 2)
      save(folder .. "/c", 3)
      assert.same({ 2, 3 }, { value_in(path), value_in(folder .. "/new") })
      assert.equal("4\n", (H.shell("find " .. folder .. " -type l | wc -l")))
      H.raises(function() save(folder .. "/d", 1) end, "symbolic links")
    end)

    it("writes into a pipe, which can be loaded from", function()
      H.shell("mkfifo " .. folder .. "/pipe")
      local writer = io.popen(command(folder .. "/pipe", "neap.tensor { 5 }"))
      assert.equal(5, value_in(folder .. "/pipe"))
      writer:close()
    end)

    it("says what is wrong with a path", function()
      H.raises(function() save(folder .. "/none/file", 1) end, name .. ": '", "its folder does not exist")
      H.raises(function() save(folder, 1) end, "Is a directory")
      H.raises(function() save("", 1) end, "the path is empty")
      H.raises(function() save(path .. "\0", 1) end, "no zero byte")
      assert.equal("file\n", listing())
    end)
  end)
end
