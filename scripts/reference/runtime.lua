-- The reference: files, memory, threads and the GPU. init.lua describes the format.
return [==[
# Files
table neap.io
  Tensors in files, and the same formats in strings. A save is atomic, and files hold only data.
neap.io.save(path: string, tensors: Tensors, metadata?: Metadata)
  Writes tensors by name, and strings by name, as safetensors.
  > local path = os.tmpname()
  > neap.io.save(path, neap.nn.Linear(3, 2):state())
  > os.remove(path)
neap.io.load(path: string, options?: { device?: Device }): Tensors, Metadata
  Reads a safetensors file.
  > local path = os.tmpname()
  > neap.io.save(path, { w = neap.ones { 2 } })
  > neap.io.load(path).w --> { 1, 1 }
  > os.remove(path)
neap.io.encode(tensors: Tensors, metadata?: Metadata): string
  The bytes that `save` would write.
  > local bytes = neap.io.encode({ w = neap.ones { 2 } }, { note = "first" })
neap.io.decode(bytes: string, options?: { device?: Device }): Tensors, Metadata
  `load`, from a string.
  > neap.io.decode(neap.io.encode { w = neap.ones { 2 } }).w --> { 1, 1 }
neap.io.save_checkpoint(path: string, parts: table, metadata?: Metadata)
  Writes a table of modules, optimizers, schedules, tensors, numbers and booleans, with the random state.
  > local path = os.tmpname()
  > neap.io.save_checkpoint(path, { model = neap.nn.Linear(3, 2), epoch = 3 })
  > os.remove(path)
neap.io.load_checkpoint(path: string, parts: table, options?: { partial?: boolean }): table, Metadata
  Restores `parts` in place, all or nothing. `partial` leaves out the file's other parts and its random state.
  > local path = os.tmpname()
  > neap.io.save_checkpoint(path, { epoch = 3 })
  > neap.io.load_checkpoint(path, { epoch = 0 }).epoch --> 3
  > os.remove(path)
neap.io.encode_checkpoint(parts: table, metadata?: Metadata): string
  The bytes that `save_checkpoint` would write.
  > local bytes = neap.io.encode_checkpoint { epoch = 3 }
neap.io.decode_checkpoint(bytes: string, parts: table, options?: { partial?: boolean }): table, Metadata
  `load_checkpoint`, from a string.
  > local bytes = neap.io.encode_checkpoint { epoch = 3 }
  > neap.io.decode_checkpoint(bytes, { epoch = 0 }).epoch --> 3
neap.io.save_npy(path: string, t: Tensor)
  Writes NumPy's `.npy` format.
  > local path = os.tmpname()
  > neap.io.save_npy(path, neap.eye(3))
  > os.remove(path)
neap.io.load_npy(path: string, options?: { device?: Device }): Tensor
  Reads a `.npy` file. It refuses pickled objects and structured arrays.
  > local path = os.tmpname()
  > neap.io.save_npy(path, neap.ones { 2 })
  > neap.io.load_npy(path) --> { 1, 1 }
  > os.remove(path)
neap.io.encode_npy(t: Tensor): string
  The bytes that `save_npy` would write.
  > neap.io.encode_npy(neap.eye(2)):sub(2, 6) --> "NUMPY"
neap.io.decode_npy(bytes: string, options?: { device?: Device }): Tensor
  `load_npy`, from a string.
  > neap.io.decode_npy(neap.io.encode_npy(neap.ones { 2 })) --> { 1, 1 }
neap.io.read_csv(path: string, options?: { columns?: (string|integer)[], dtype?: Dtype, device?: Device, \
    separator?: string, decimal?: string, thousands?: string, header?: boolean, skip?: integer, rows?: integer, \
    missing?: string[], keep_empty_rows?: boolean }): Tensor, string[]?
  A matrix, and the column names or nil. It finds the separator, the decimal mark and the header, and raises where a
  file can be read in two ways.
  > local path = os.tmpname()
  > local file = assert(io.open(path, "w")); file:write "a,b\n1,2\n"; file:close()
  > neap.io.read_csv(path) --> { { 1, 2 } }
  > os.remove(path)
neap.io.decode_csv(text: string, options?: { columns?: (string|integer)[], dtype?: Dtype, device?: Device, \
    separator?: string, decimal?: string, thousands?: string, header?: boolean, skip?: integer, rows?: integer, \
    missing?: string[], keep_empty_rows?: boolean }): Tensor, string[]?
  `read_csv`, from a string.
  > neap.io.decode_csv("a;b\n1,5;2\n", { columns = { "a" } }) --> { { 1.5 } }
neap.io.read_idx(path: string): Tensor
  Reads an IDX file, as in MNIST, plain or gzipped.
  > local path = os.tmpname()
  > local file = assert(io.open(path, "wb")); file:write "\0\0\8\1\0\0\0\1\7"; file:close()
  > neap.io.read_idx(path) --> { 7 }
  > os.remove(path)
neap.io.decode_json(text: string, options?: { null?: any }): any
  The Lua value of a JSON text. `null` becomes nil, or the option's value.
  > neap.io.decode_json '{"sizes": [3, 2]}'.sizes --> { 3, 2 }
# Memory
neap.scope(fn: function|table, ...: any): any, ...any
  Calls `fn(...)`, then frees the tensors that it made, except those returned or kept.
  > neap.scope(function() return neap.ones { 1000 }:sum() end) --> 1000
neap.keep(t: Tensor): Tensor
  Exempts `t` from every scope and compiled function, and returns it.
  > local kept
  > neap.scope(function() kept = neap.ones { 2 }:keep() end)
  > kept --> { 1, 1 }
neap.free(t: Tensor)
  Frees `t` now. Its views are unaffected.
  > neap.ones { 1000 }:free()
neap.memory(device?: Device): { live: integer, peak: integer, cached: integer, allocations: integer }
  This Lua state's bytes and count of buffers. `cached` is the whole process's.
  > print(neap.memory().live)
neap.set_memory_limit(bytes?: number, device?: Device)
  Bounds this Lua state's live bytes. Nil removes the bound.
  > neap.set_memory_limit(2 ^ 30)
  > neap.set_memory_limit(nil)
neap.trim_memory()
  Returns the cache of freed buffers to the system.
  > neap.trim_memory()
# The runtime
neap.version: string
  The version of neap.
  > print(neap.version)
neap.threads(): integer
  How many threads an op may use: by default, the cores that the process has.
  > neap.threads() >= 1 --> true
neap.set_threads(n: integer)
  Sets how many threads this Lua state's ops may use. No result depends on it.
  > neap.set_threads(neap.threads())
neap.cpu(): string, string[]
  The instruction set in use, and those available.
  > print(neap.cpu())
neap.now(): number
  Seconds on a monotonic clock.
  > local started = neap.now()
  > neap.now() - started >= 0 --> true
neap.ops(): table[]
  A record for every op, with its name, group and parameters.
  > print(neap.ops()[1].name)
# Sharing between Lua states
neap.publish(name: string, object: any): any
  Puts a tensor, list, builder, accumulator or forest under a name for the whole process, and returns it. If the name is
  taken it returns the object that is there.
  > local sums = neap.publish("sums", neap.accumulator())
  > neap.unpublish "sums"
neap.lookup(name: string): any
  The object with that name, or nil.
  > neap.publish("w", neap.ones { 2 })
  > neap.lookup "w" --> { 1, 1 }
  > neap.unpublish "w"
neap.unpublish(name: string): boolean
  Drops the name, and returns whether it was taken.
  > neap.unpublish "unknown" --> false
table thread
  `require "neap.thread"`, which only the executable has.
thread.start(fn: function, ...: nil|boolean|number|string): Thread
  Calls `fn(...)` in a new Lua state on a new thread. `fn` cannot use outer locals.
  > require("neap.thread").start(function(n) return n * 2 end, 21):join() --> 42
thread.sleep(seconds: number)
  Waits without using the CPU.
  > require("neap.thread").sleep(0.001)
class Thread
  A function that runs on another thread.
Thread:join(): any, ...any
  Waits, then returns the function's results or raises its error.
  > require("neap.thread").start(function() return "done" end):join() --> "done"
Thread:running(): boolean
  Whether the function has yet to end.
  > local worker = require("neap.thread").start(function() end)
  > worker:join()
  > worker:running() --> false
# Hosts
neap.withhold(...: "pointer"|"files"|"kernels"|"names"|"limits"|"dist")
  Takes these powers from this Lua state for good: the calls that need them then raise.
  > neap.withhold("pointer", "files")
  > pcall(neap.io.save, "weights", {}) --> false
table pointer
  `require "neap.pointer"`: raw memory, which nothing checks.
pointer.wrap(address: ffi.cdata*|lightuserdata|integer, shape: integer[], options?: { dtype?: Dtype, \
    device?: Device, strides?: integer[], owner?: any }): Tensor
  A tensor over that memory, with no copy. Cdata and `owner` are kept alive for as long as it is used.
  > require("neap.pointer").wrap(require("ffi").new("float[2]", 5), { 2 }) --> { 5, 5 }
pointer.revoke(t: Tensor)
  Takes wrapped memory back. From then on, using the tensor or a view of it raises.
  > local t = require("neap.pointer").wrap(require("ffi").new "float[2]", { 2 })
  > require("neap.pointer").revoke(t)
  > pcall(neap.sum, t) --> false
pointer.address(t: Tensor): lightuserdata
  Where the first element is.
  > local t = neap.tensor { 7 }
  > require("ffi").cast("float *", require("neap.pointer").address(t))[0] --> 7
# CUDA
table neap.cuda
  The NVIDIA GPU. `t:to "cuda"` puts a tensor there.
neap.cuda.available(): boolean, string?
  True, or false and the reason.
  > local device = neap.cuda.available() and "cuda" or "cpu"
neap.cuda.name(): string
  The GPU's name.
  > if neap.cuda.available() then print(neap.cuda.name()) end
neap.cuda.stats(): { compiled: integer, cache_hits: integer, launches: integer, replays: integer }
  The process's programs from NVRTC and from the disk, kernels launched, and plans run as CUDA graphs.
  > print(neap.cuda.stats().launches)
neap.cuda.kernel(options: { name: string, source: string }): Kernel
  Your own `extern "C"` kernel, which is compiled at its first launch.
  > local k = neap.cuda.kernel { name = "f", source = 'extern "C" __global__ void f() {}' }
neap.synchronize()
  Waits for the GPU, and raises for bad data that it found.
  > neap.synchronize()
neap.readback(t: Tensor): Readback
  Starts to copy `t`, as it is now, to the CPU.
  > neap.ones { 2 }:readback():result() --> { 1, 1 }
class Readback
  A copy to the CPU that may be under way.
Readback:ready(): boolean
  Whether the copy is done. It never waits.
  > neap.ones { 2 }:readback():ready() --> true
Readback:result(): Tensor
  The CPU tensor. It waits if it must.
  > neap.ones { 2 }:readback():result():device() --> "cpu"
Readback:free()
  Releases the read-back now.
  > neap.ones { 2 }:readback():free()
class Kernel
  A CUDA kernel of your own.
Kernel:launch(options: { grid: Sizes, block: Sizes, shared?: integer }, ...: Operand)
  Queues the kernel. A pointer takes a contiguous `cuda` tensor, and a number a Lua value.
  > local k = neap.cuda.kernel { name = "f", source = 'extern "C" __global__ void f() {}' }
  > if neap.cuda.available() then k:launch { grid = 1, block = 32 } end
Kernel:free()
  Releases the kernel now.
  > local k = neap.cuda.kernel { name = "f", source = 'extern "C" __global__ void f() {}' }
  > k:free()
]==]
