-- Reads Fashion-MNIST, for fashion_mnist.lua and fashion_cnn.lua.
local neap = require "neap"

local DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"

---@param path string
---@return neap.Tensor
local function read(path)
  local found, problem = io.open(path)
  if not found then
    io.stderr:write(problem, "\nInstall Debian's dataset-fashion-mnist, or name a folder with the four .gz files.\n")
    os.exit(1)
  end
  found:close()
  return neap.io.read_idx(path)
end

---@param folder string?
---@param part "train"|"t10k"
---@param device neap.Device
---@return neap.Tensor images  uint8, {n, 1, 28, 28}
---@return neap.Tensor labels  from 1, like every position
return function(folder, part, device)
  local prefix = (folder or DEBIAN_FOLDER) .. "/" .. part
  local images, labels = read(prefix .. "-images-idx3-ubyte.gz"), read(prefix .. "-labels-idx1-ubyte.gz")
  return images:unsqueeze(2):to(device), labels:to(device) + 1
end
