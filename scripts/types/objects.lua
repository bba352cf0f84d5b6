---@meta
-- The types of the userdata other than tensors, which bindings/ defines in C.

---@alias neap.Integer integer|ffi.cdata*
---@alias neap.Object neap.Tensor|neap.List|neap.ConcatBuilder|neap.Accumulator|neap.Forest

--- An element is a tensor, or a list in a list of lists.
---@class neap.List
---@field push fun(l: neap.List, element: neap.Tensor|neap.List): neap.List
---@field set fun(l: neap.List, i: integer, element: neap.Tensor|neap.List): neap.List
---@field pop fun(l: neap.List): any
---@field get fun(l: neap.List, i: integer): any
---@field items fun(l: neap.List): (fun(l: neap.List, i: integer): integer, any), neap.List, integer
---@field clone fun(l: neap.List): neap.List
---@field stack fun(l: neap.List, expected_count: integer?): neap.Tensor
---@field add fun(a: neap.List, b: neap.List): neap.List
---@field zeros_like fun(l: neap.List): neap.List
---@field detach fun(l: neap.List): neap.List
---@field to fun(l: neap.List, device: neap.Device): neap.List
---@field encode fun(l: neap.List): string
---@field dtype fun(l: neap.List): neap.Dtype|"list"
---@field device fun(l: neap.List): neap.Device
---@field element_shape fun(l: neap.List): integer[]?
---@field free fun(l: neap.List)
---@field [integer] any
---@operator add(neap.List): neap.List
---@operator len: integer

---@class neap.ListOptions
---@field dtype? neap.Dtype|"list"
---@field element_shape? integer[]
---@field device? neap.Device
---@field size? integer

---@class neap.ConcatBuilder
---@field update fun(b: neap.ConcatBuilder, row: integer, t: neap.Tensor): neap.ConcatBuilder
---@field finish fun(b: neap.ConcatBuilder): neap.Tensor
---@field shape fun(b: neap.ConcatBuilder): integer[]
---@field dtype fun(b: neap.ConcatBuilder): neap.Dtype
---@field device fun(b: neap.ConcatBuilder): neap.Device
---@field free fun(b: neap.ConcatBuilder)

---@class neap.Summary
---@field partition_ids neap.Tensor
---@field feature_ids neap.Tensor
---@field gradients neap.Tensor
---@field hessians neap.Tensor
---@field num_updates? integer  from flush and serialize
---@field stamp? neap.Integer  from serialize

--- `...` is partition_ids, feature_ids, gradients and hessians.
---@class neap.Accumulator
---@field add fun(acc: neap.Accumulator, stamp: neap.Integer, ...: neap.Tensor): boolean
---@field add_binned fun(acc: neap.Accumulator, stamp: neap.Integer, ...: neap.Tensor): boolean
---@field flush fun(acc: neap.Accumulator, stamp: neap.Integer, next_stamp: neap.Integer): neap.Summary
---@field serialize fun(acc: neap.Accumulator): neap.Summary
---@field deserialize fun(acc: neap.Accumulator, state: neap.Summary): neap.Accumulator
---@field stamp fun(acc: neap.Accumulator): neap.Integer
---@field num_updates fun(acc: neap.Accumulator): integer
---@field slot_shapes fun(acc: neap.Accumulator): integer[], integer[]
---@field free fun(acc: neap.Accumulator)
---@operator len: integer

---@class neap.AccumulatorOptions
---@field stamp? neap.Integer
---@field gradient_shape? integer[]
---@field hessian_shape? integer[]

---@class neap.Booster
---@field round fun(b: neap.Booster, gradients: neap.Tensor?, hessians: neap.Tensor?)
---@field scores fun(b: neap.Booster, of_validation: boolean): neap.Tensor
---@field loss fun(b: neap.Booster, of_validation: boolean, losses: neap.Tensor?): number
---@field forest fun(b: neap.Booster, rounds: integer): neap.Forest
---@field free fun(b: neap.Booster)

--- A tensor's prediction is a tensor, and a table's a number or an array.
---@class neap.Forest
---@field predict fun(model: neap.Forest, x: neap.Tensor|number[], options: { raw: boolean? }?): any
---@field importance fun(model: neap.Forest, kind: neap.Importance?): neap.Tensor
---@field columns fun(model: neap.Forest): integer
---@field outputs fun(model: neap.Forest): integer
---@field trees fun(model: neap.Forest): integer
---@field objective fun(model: neap.Forest): string
---@field names fun(model: neap.Forest): string[]?
---@field save fun(model: neap.Forest, path: string)
---@field encode fun(model: neap.Forest): string
---@field free fun(model: neap.Forest)

---@alias neap.Importance "gain"|"weight"|"cover"|"total_gain"|"total_cover"

---@class neap.ForestOptions
---@field all_rounds? boolean

---@class neap.Readback
---@field ready fun(r: neap.Readback): boolean
---@field result fun(r: neap.Readback): neap.Tensor
---@field free fun(r: neap.Readback)

---@alias neap.LaunchShape { grid: integer|integer[], block: integer|integer[], shared: integer? }

---@class neap.Kernel
---@field launch fun(k: neap.Kernel, shape: neap.LaunchShape, ...: neap.Operand)
---@field free fun(k: neap.Kernel)

---@class neap.ObjectClass
---@field metatable table
---@field methods table<string, function>
