-- `luajit -l spec.support.without_ffi` loads neap as a host that withholds the FFI does. busted needs it back.
local open_ffi = package.preload.ffi
package.preload.ffi = nil
require "neap"
assert(not package.loaded.ffi, "the FFI was loaded after all")
package.preload.ffi = open_ffi
