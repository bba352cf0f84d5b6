-- The reference: lists, concat builders and accumulators. init.lua describes the format.
return [==[
# Tensor lists
neap.list(options?: { dtype?: Dtype, element_shape?: integer[], device?: Device, size?: integer }): List
  A list with `size` unset slots, by default none. In `element_shape`, -1 is an unknown size. With `dtype = "list"`
  its elements are lists.
  > neap.list { element_shape = { 2 }, size = 1 }:stack() --> { { 0, 0 } }
neap.list_from_tensor(t: Tensor): List
  A list with an element for each row of `t`.
  > #neap.list_from_tensor(neap.eye(3)) --> 3
neap.list_decode(bytes: string, options?: { device?: Device }): List
  The list that `encode` wrote.
  > #neap.list_decode(neap.list { size = 2 }:encode()) --> 2
class List
  Holds tensors by value, with cheap versions and gradients. It has `l[i]`, `l[i] = t`, `#l` and `a + b`.
List:push(t: Tensor|List): List
  Appends a copy of `t`, and returns the list.
  > neap.list():push(neap.ones { 2 }):stack() --> { { 1, 1 } }
List:set(i: integer, t: Tensor|List): List
  Replaces an element with a copy of `t`, and returns the list.
  > neap.list { size = 2 }:set(2, neap.tensor(5)):stack() --> { 0, 5 }
List:get(i: integer): any
  A copy of an element. An unset slot gives zeros if the element shape is fully known, and otherwise raises.
  > neap.list_from_tensor(neap.range(1, 2)):get(-1) --> 2
List:pop(): any
  Removes the last element, and returns it.
  > neap.list_from_tensor(neap.range(1, 2)):pop() --> 2
List:items(): function, List, integer
  An iterator over positions and elements.
  > for i, t in neap.list_from_tensor(neap.eye(2)):items() do print(i, t) end
List:clone(): List
  An independent version, in constant time.
  > neap.list_from_tensor(neap.range(1, 2)):clone():stack() --> { 1, 2 }
List:stack(expected_count?: integer): Tensor
  The elements as one tensor, with zeros for unset slots.
  > neap.list_from_tensor(neap.range(1, 2)):stack(2) --> { 1, 2 }
List:add(other: List): List
  The sums of the elements of two lists of one dtype and length. An unset slot counts as zero.
  > local l = neap.list_from_tensor(neap.range(1, 2))
  > l:add(l):stack() --> { 2, 4 }
List:zeros_like(): List
  A list with zeros in the same slots.
  > neap.list_from_tensor(neap.range(1, 2)):zeros_like():stack() --> { 0, 0 }
List:detach(): List
  The same elements, as constants for `grad`.
  > neap.list_from_tensor(neap.range(1, 2)):detach():stack() --> { 1, 2 }
List:to(device: Device): List
  A list of the same elements on a device.
  > neap.list():to("cpu"):device() --> "cpu"
List:encode(): string
  The list as bytes, with its dtype, element shape and unset slots.
  > neap.list():encode():sub(1, 8) --> "neaplist"
List:dtype(): Dtype
  The dtype of the elements, or `"list"`.
  > neap.list():dtype() --> "float32"
List:device(): Device
  Where the elements are.
  > neap.list():device() --> "cpu"
List:element_shape(): integer[]?
  The shape that elements must have, or nil if their rank is unknown.
  > neap.list { element_shape = { -1, 3 } }:element_shape() --> { -1, 3 }
List:free()
  Releases the list now.
  > neap.list():free()
# Parallel concat
neap.parallel_concat
  Joins `{1, ...}` tensors of one shape and dtype, on the thread pool.
  > neap.parallel_concat { neap.zeros { 1 }, neap.ones { 1 } } --> { 0, 1 }
neap.concat_builder(shape: integer[], options?: { dtype?: Dtype, device?: Device }): ConcatBuilder
  Allocates a result once, for its rows to be copied in.
  > neap.concat_builder { 3, 2 }:shape() --> { 3, 2 }
class ConcatBuilder
  A tensor that is filled row by row, in any order and from any threads.
ConcatBuilder:update(row: integer, t: Tensor): ConcatBuilder
  Copies in `t`, of shape `{1, ...}`, and returns the builder. A later write replaces an earlier one.
  > neap.concat_builder { 3, 2 }:update(2, neap.ones { 1, 2 })
ConcatBuilder:finish(): Tensor
  The tensor, without a copy; it closes the builder. It raises while a row is unwritten.
  > neap.concat_builder { 1, 2 }:update(1, neap.ones { 1, 2 }):finish() --> { { 1, 1 } }
ConcatBuilder:shape(): integer[]
  The shape of the result.
  > neap.concat_builder { 3, 2 }:shape() --> { 3, 2 }
ConcatBuilder:dtype(): Dtype
  The dtype of the result.
  > neap.concat_builder { 3 }:dtype() --> "float32"
ConcatBuilder:device(): Device
  Where the result is.
  > neap.concat_builder { 3 }:device() --> "cpu"
ConcatBuilder:free()
  Releases the builder now.
  > neap.concat_builder { 3 }:free()
# Stats accumulators
neap.accumulator(options?: { stamp?: Integer, gradient_shape?: integer[], hessian_shape?: integer[] }): Accumulator
  An empty accumulator. The defaults are 0, `{}` and `{}`; for `k` classes, give `{k}` with `{k}` or `{k, k}`.
  > #neap.accumulator { stamp = 1 } --> 0
neap.accumulate(stamp: Integer, batches: table[]): boolean[]
  Adds many batches in parallel. Each is an accumulator and the four tensors of its `add`.
  > local parts = neap.zeros({ 2 }, { dtype = "int32" })
  > local features, ones = neap.ones({ 2, 2 }, { dtype = "int64" }), neap.ones { 2 }
  > neap.accumulate(0, { { neap.accumulator(), parts, features, ones, ones } }) --> { true }
neap.make_summary(partition_ids: Tensor, feature_ids: Tensor, gradients: Tensor, hessians: Tensor): table
  Sums one batch by key: a table of the same four tensors, with a row for each key, in order.
  > local parts = neap.zeros({ 2 }, { dtype = "int32" })
  > local features, ones = neap.ones({ 2, 2 }, { dtype = "int64" }), neap.ones { 2 }
  > neap.make_summary(parts, features, ones, ones).gradients --> { 2 }
class Accumulator
  Sums gradients and hessians by partition, feature and dimension, for the round that its stamp names. Any threads may
  use it. `#acc` counts its keys.
Accumulator:add(stamp: Integer, \
    partition_ids: Tensor, feature_ids: Tensor, gradients: Tensor, hessians: Tensor): boolean
  Adds a batch: `int32 {n}`, `int64 {n, 2}` and two `float32` tensors. False, with no change, for another stamp.
  > local parts = neap.zeros({ 2 }, { dtype = "int32" })
  > local features, ones = neap.ones({ 2, 2 }, { dtype = "int64" }), neap.ones { 2 }
  > neap.accumulator():add(0, parts, features, ones, ones) --> true
Accumulator:add_binned(stamp: Integer, \
    partition_ids: Tensor, bins: Tensor, gradients: Tensor, hessians: Tensor): boolean
  Adds each row to one key for each column of `bins`, which is `uint8 {n, columns}`: the bin is the feature, and the
  column, from 0, the dimension. False, with no change, for another stamp.
  > local acc, parts, ones = neap.accumulator(), neap.zeros({ 2 }, { dtype = "int32" }), neap.ones { 2 }
  > acc:add_binned(0, parts, neap.tensor({ { 5, 1 }, { 5, 2 } }, { dtype = "uint8" }), ones, ones)
  > acc:flush(0, 1).gradients --> { 2, 1, 1 }
Accumulator:flush(stamp: Integer, next_stamp: Integer): table
  Returns the summary with `num_updates`, and starts the next round empty. It raises if `stamp` is not current.
  > neap.accumulator():flush(0, 1).num_updates --> 0
Accumulator:serialize(): table
  The summary with `num_updates` and `stamp`. Nothing changes.
  > neap.accumulator { stamp = 4 }:serialize().stamp --> 4
Accumulator:deserialize(state: table): Accumulator
  Replaces everything with what `serialize` gave.
  > local saved = neap.accumulator { stamp = 4 }:serialize()
  > neap.accumulator():deserialize(saved):stamp() --> 4
Accumulator:stamp(): Integer
  The round that it is collecting.
  > neap.accumulator { stamp = 4 }:stamp() --> 4
Accumulator:num_updates(): integer
  The batches that it has accepted in this round.
  > neap.accumulator():num_updates() --> 0
Accumulator:slot_shapes(): integer[], integer[]
  The shapes of one key's gradient and hessian.
  > neap.accumulator { gradient_shape = { 3 }, hessian_shape = { 3 } }:slot_shapes() --> { 3 }
Accumulator:free()
  Releases this handle of the accumulator now.
  > neap.accumulator():free()
]==]
