-- neap.io: tensors in files.
local core = require "neap.core"

return { read_idx = core.read_idx }
