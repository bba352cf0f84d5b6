-- make install and the rock, from the build at hand. It needs the sources, so only the `install` target runs it.
local H = require "spec.support.helpers"
local ranks = require "spec.support.ranks"

local MAKE = "make -s BUILD=" .. H.BUILD
local INTERPRETERS = { ["5.1"] = "luajit", ["5.4"] = "lua5.4" }

local function succeed(command)
  local output, code = H.shell(command)
  assert.equal(0, code, command .. "\n" .. output)
  return output
end

local folder = succeed("mktemp -d"):match "%S+"

-- In a bare environment, away from the checkout.
local function elsewhere(script)
  return succeed(('cd %s && env -i PATH="$PATH" CC="${CC:-cc}" sh -ec %s'):format(folder, H.quote(script)))
end

local function files_under(path) return succeed(("find %s ! -type d"):format(H.quote(path))) end

local function write_file(name, text)
  local file = io.open(folder .. "/" .. name, "w")
  file:write(text)
  file:close()
end

local LUA_HOST = [[
#include <lauxlib.h>
#include <lualib.h>
#include <neap.h>
#include <stdio.h>
int main(void) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_pushcfunction(L, luaopen_neap);
    lua_call(L, 0, 1);
    lua_setglobal(L, "neap");
    if (luaL_dostring(L, "return neap.ones { 2, 3 }"))
        return puts(lua_tostring(L, -1));
    printf("%d\n", (int)neap_layout_of(neap_lua_to(L, -1))->numel);
    lua_close(L);
    return 0;
}
]]

local function check_example(command, data)
  assert.matches('^"Such fun": good\n', elsewhere(("%s %s/neap/examples/bag_of_words.lua"):format(command, data)))
end

local function check_ranks(settings, host)
  local code = H.quote "local dist = require 'neap.dist' if dist.rank() == 1 then print(dist.size()) end"
  assert.equal("2\n", elsewhere(settings .. " " .. ranks.command(2, host .. " -e " .. code)))
end

-- Each source prints 6.
local function check_c_program(libdir, package, source)
  local script = [[
    export PKG_CONFIG_PATH=LIBDIR/pkgconfig
    $CC SOURCE $(pkg-config --cflags --libs NAME) -o dynamic
    $CC SOURCE $(pkg-config --cflags NAME) "$(pkg-config --variable=libdir NAME)/libNAME.a" \
        -Wl,--as-needed $(pkg-config --static --libs NAME) -o static
    for program in ./dynamic ./static; do
        $program
        readelf -d $program | grep -o '\[libneap.*\.so\.[0-9]' || echo none
    done]]
  for key, value in pairs { LIBDIR = libdir, SOURCE = source, NAME = package } do
    script = script:gsub(key, value)
  end
  assert.equal(("6\n[lib%s.so.0\n6\nnone\n"):format(package), elsewhere(script))
end

setup(function()
  write_file("plain.c", H.read_file("docs/c-api.md"):match "```c\n(.-)```")
  write_file("host.c", LUA_HOST)
end)

teardown(function() succeed("rm -rf " .. folder) end)

describe("make install", function()
  local prefix, stage = folder .. "/prefix", folder .. "/a stage"
  local staged = (" PREFIX=%s DESTDIR=%s"):format(prefix, H.quote(stage))

  setup(function()
    succeed("umask 077 && " .. MAKE .. " install" .. staged)
    succeed(("test ! -e %s && cp -a %s %s"):format(prefix, H.quote(stage .. prefix), prefix))
  end)

  it(
    "leaves everything readable by all, whatever the umask",
    function() assert.equal("", succeed(("find %s ! -perm -o=r"):format(prefix))) end
  )

  it("gives an executable that trains", function() check_example(prefix .. "/bin/neap", prefix .. "/share") end)

  it("gives an executable that finds the MPI module", function() check_ranks("", prefix .. "/bin/neap") end)

  for version, lua in pairs(INTERPRETERS) do
    local modules = prefix .. "/lib/lua/" .. version

    it(
      "lets " .. lua .. " find the MPI module",
      function() check_ranks(("LUA_CPATH='%s/?.so'"):format(modules), lua) end
    )

    it(
      "gives a module that trains in " .. lua,
      function() check_example(("LUA_CPATH='%s/?.so' %s"):format(modules, lua), prefix .. "/share") end
    )

    it("gives a module for " .. lua .. " that is under 5 MB when stripped", function()
      local bytes = elsewhere(("strip -o stripped %s/neap.so; wc -c < stripped"):format(modules))
      assert.is_true(tonumber(bytes) < 5e6, bytes)
    end)

    it(
      "lets a C host of " .. lua .. " take a tensor from a script",
      function() check_c_program(prefix .. "/lib", "neap-" .. lua, "host.c") end
    )
  end

  it("lets a C program build with pkg-config", function() check_c_program(prefix .. "/lib", "neap", "plain.c") end)

  it("gives libraries that export only their own names", function()
    for _, library in ipairs { "libneap", "libneap-luajit", "libneap-lua5.4" } do
      for _, listing in ipairs { "nm -D --defined-only %s/lib/%s.so", "nm -g --defined-only %s/lib/%s.a" } do
        local names = succeed(listing:format(prefix, library))
        assert.truthy(names:find " neap_apply\n", library)
        for name in names:gmatch "%x+ %a (%S+)" do
          assert.truthy(name:find "^neap_" or library ~= "libneap" and name:find "^luaopen_neap", name)
        end
      end
    end
  end)

  it(
    "gives the editor's annotations",
    function() succeed(("grep -rq '@field roll ' %s/share/neap/types"):format(prefix)) end
  )

  it("is undone by make uninstall, which spares other files", function()
    local other = stage .. prefix .. "/lib/lua/5.1/other.so"
    succeed("touch " .. H.quote(other) .. " && " .. MAKE .. " uninstall" .. staged)
    assert.equal(other .. "\n", files_under(stage))
  end)
end)

describe("the rock", function()
  for version, lua in pairs(INTERPRETERS) do
    it("installs for " .. lua .. ", trains, links, and is removed", function()
      local tree = folder .. "/tree-" .. version
      local luarocks = ("luarocks --lua-version=%s --tree=%s "):format(version, tree)
      succeed(("BUILD=%s %s make"):format(H.BUILD, luarocks))
      local rock = succeed(luarocks .. "show --rock-dir neap"):match "%S+"
      check_example(('eval "$(%s path)"; %s'):format(luarocks, lua), rock .. "/share")
      if lua == "luajit" then check_example(tree .. "/bin/neap", rock .. "/share") end
      check_ranks(('eval "$(%s path)";'):format(luarocks), lua)
      if lua == "luajit" then check_ranks("", tree .. "/bin/neap") end
      check_c_program(rock .. "/c/lib", "neap", "plain.c")
      succeed(luarocks .. "remove neap")
      assert.is_nil(files_under(tree):sub(#tree):find "neap")
    end)
  end
end)
