-- Writes tiny files like Fashion-MNIST's into a folder. An image's class is which of its rows are bright.
local H = require "spec.support.helpers"

local function write(path, content)
  local file = assert(io.open(path, "wb"))
  file:write(content)
  file:close()
end

local function write_images(prefix, count)
  local images, labels = {}, {}
  for i = 1, count do
    local class = i % 10
    images[i], labels[i] = ("\0"):rep(56 * class) .. ("\255"):rep(56) .. ("\0"):rep(728 - 56 * class), class
  end
  local size = string.char(0, 0, math.floor(count / 256), count % 256)
  write(prefix .. "-images-idx3-ubyte.gz", "\0\0\8\3" .. size .. ("\0\0\0\28"):rep(2) .. table.concat(images))
  write(prefix .. "-labels-idx1-ubyte.gz", "\0\0\8\1" .. size .. string.char(H.unpack(labels)))
end

return function(folder)
  write_images(folder .. "/train", 1280)
  write_images(folder .. "/t10k", 70)
end
