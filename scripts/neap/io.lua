-- neap.io: tensors in files, and the same formats in strings.
local checkpoint = require "neap.checkpoint"
local core = require "neap.core"

-- These reach no file.
local files = {
  encode = core.encode,
  decode = core.decode,
  encode_npy = core.encode_npy,
  decode_npy = core.decode_npy,
  decode_csv = core.decode_csv,
  decode_json = core.decode_json,
}

---@param parts table<string, any>
---@param metadata neap.Metadata?
---@return string
function files.encode_checkpoint(parts, metadata)
  return checkpoint.write("encode_checkpoint", core.encode, parts, metadata)
end

---@param bytes string
---@param parts table<string, any>
---@param options { partial: boolean? }?
---@return table<string, any> parts, neap.Metadata metadata
function files.decode_checkpoint(bytes, parts, options)
  return checkpoint.read("decode_checkpoint", core.decode, bytes, parts, options)
end

-- These take a path, and are all that a host must withhold to keep neap.io from its files.
files.save = core.save
files.load = core.load
files.save_npy = core.save_npy
files.load_npy = core.load_npy
files.read_csv = core.read_csv
files.read_idx = core.read_idx

---@param path string
---@param parts table<string, any>
---@param metadata neap.Metadata?
function files.save_checkpoint(path, parts, metadata)
  checkpoint.write("save_checkpoint", function(...)
    core.save(path, ...)
  end, parts, metadata)
end

---@param path string
---@param parts table<string, any>
---@param options { partial: boolean? }?
---@return table<string, any> parts, neap.Metadata metadata
function files.load_checkpoint(path, parts, options)
  return checkpoint.read("load_checkpoint", core.load, path, parts, options)
end

return files
