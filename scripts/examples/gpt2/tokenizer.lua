-- GPT-2's byte-level BPE: text is cut into words, and the bytes of each are merged in pairs, best rank first.
-- Ids start at 1, so each is one more than in vocab.json.
local ffi = require "ffi"

local END_OF_TEXT = "<|endoftext|>"

-- Lua's patterns know no Unicode, so words are found by PCRE2, which a Linux has for grep. Its \s has one character
-- more than Unicode's white space, so that is spelt out.
local WORD = ([[(*UTF)'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^_\p{L}\p{N}]+|[_]+(?![^_])|[_]+]]):gsub(
  "_",
  [[\t-\r\x85\p{Z}]]
)
local ALREADY_CHECKED = 0x40000000 -- PCRE2_NO_UTF_CHECK

ffi.cdef [[
void *pcre2_compile_8(const char *pattern, size_t length, uint32_t options, int *error, size_t *where, void *context);
void *pcre2_match_data_create_8(uint32_t pairs, void *context);
int pcre2_match_8(void *code, const char *text, size_t length, size_t start, uint32_t options, void *match,
                  void *context);
size_t *pcre2_get_ovector_pointer_8(void *match);
void pcre2_match_data_free_8(void *match);
void pcre2_code_free_8(void *code);
]]
local has_pcre, pcre = pcall(ffi.load, "libpcre2-8.so.0")
if not has_pcre then error("the tokenizer needs the library PCRE2 (on Debian, libpcre2-8-0)", 0) end

---@param text string
---@return string[]
local function words(text)
  local pattern = pcre.pcre2_compile_8(WORD, #WORD, 0, ffi.new "int[1]", ffi.new "size_t[1]", nil)
  local match, found, done = pcre.pcre2_match_data_create_8(1, nil), {}, 0
  while pcre.pcre2_match_8(pattern, text, #text, done, done > 0 and ALREADY_CHECKED or 0, match, nil) >= 0 do
    local first = done + 1
    done = tonumber(pcre.pcre2_get_ovector_pointer_8(match)[1]) --[[@as integer]]
    found[#found + 1] = text:sub(first, done)
  end
  pcre.pcre2_match_data_free_8(match)
  pcre.pcre2_code_free_8(pattern)
  if done < #text then error("the text is not UTF-8", 0) end
  return found
end

-- The files spell a visible byte as the character of that number, and the other bytes as U+0100 and onward.
local byte_of, next_spare = {}, 256
for byte = 0, 255 do
  local code = byte
  if byte <= 32 or (byte >= 127 and byte <= 160) or byte == 173 then
    code, next_spare = next_spare, next_spare + 1
  end
  local character = code < 128 and string.char(code) or string.char(0xc0 + math.floor(code / 64), 0x80 + code % 64)
  byte_of[character] = string.char(byte)
end

---@param spelling string
---@return string
local function to_bytes(spelling)
  return (spelling:gsub("[\xc2-\xc5].", byte_of))
end

---@class gpt2.Tokenizer
---@field end_of_text integer
---@field private id_of table<string, integer>
---@field private token_of string[]
---@field private ranks table<string, table<string, integer>>  by the left token, then the right
local Tokenizer = {}
Tokenizer.__index = Tokenizer

---@param vocabulary table<string, integer>  vocab.json, decoded
---@param merges string  the text of merges.txt
---@return gpt2.Tokenizer
function Tokenizer.new(vocabulary, merges)
  local id_of, token_of, ranks, rank = {}, {}, {}, 0
  for spelling, id in pairs(vocabulary) do
    local token = to_bytes(spelling)
    id_of[token], token_of[id + 1] = id + 1, token
  end
  for left, right in merges:gsub("^#version[^\n]*", ""):gmatch "([^ \r\n]+) ([^ \r\n]+)" do
    left, rank = to_bytes(left), rank + 1
    ranks[left] = ranks[left] or {}
    ranks[left][to_bytes(right)] = rank
  end
  local end_of_text = id_of[END_OF_TEXT] or error("vocab.json has no " .. END_OF_TEXT, 0)
  return setmetatable({ id_of = id_of, token_of = token_of, ranks = ranks, end_of_text = end_of_text }, Tokenizer)
end

---@private
---@param word string
---@return string[] tokens
function Tokenizer:merge(word)
  local tokens = {}
  for i = 1, #word do
    tokens[i] = word:sub(i, i)
  end
  while true do
    local best_rank, best = math.huge, nil
    for i = 1, #tokens - 1 do
      local ranks = self.ranks[tokens[i]]
      local rank = ranks and ranks[tokens[i + 1]]
      if rank and rank < best_rank then
        best_rank, best = rank, i
      end
    end
    if not best then return tokens end
    tokens[best] = tokens[best] .. table.remove(tokens, best + 1)
  end
end

---@param text string
---@return integer[] ids
function Tokenizer:encode(text)
  local ids = {}
  for document in (text .. END_OF_TEXT):gmatch("(.-)" .. END_OF_TEXT) do
    for _, word in ipairs(words(document)) do
      for _, token in ipairs(self:merge(word)) do
        ids[#ids + 1] = self.id_of[token] or error(("vocab.json lacks the token %q"):format(token), 0)
      end
    end
    ids[#ids + 1] = self.end_of_text
  end
  ids[#ids] = nil -- the end that was added above
  return ids
end

--- A character may span tokens, so the bytes of only some ids need not be UTF-8.
---@param ids integer[]
---@return string
function Tokenizer:decode(ids)
  local tokens = {}
  for i, id in ipairs(ids) do
    tokens[i] = self.token_of[id] or "" -- a model may pad its vocabulary
  end
  return table.concat(tokens)
end

return Tokenizer
