-- The reference: making, reading and viewing tensors. init.lua describes the format.
return [==[
# Making tensors
table neap
  The module. Positions, dimensions and labels start at 1.
class Tensor
  An array of up to 8 dimensions. `t[i]` is a Lua value for a vector, else a view, and can be assigned to. `#t` is the
  first size. `+ - * / ^ %` broadcast, and `==` compares identity.
  > (neap.tensor { 1, 2 } * 10)[2] --> 20
neap.tensor(data: Scalar|table, options?: { dtype?: Dtype, device?: Device }): Tensor
  A tensor from a number, a boolean or nested tables. It is `float32` by default, or `bool` for booleans.
  > neap.tensor { { 1, 2 }, { 3, 4 } }:shape() --> { 2, 2 }
neap.zeros
  A tensor of zeros. The shape `{}` is a scalar.
  > neap.zeros { 2 } --> { 0, 0 }
neap.ones
  A tensor of ones.
  > neap.ones({ 2 }, { dtype = "int32" }) --> { 1, 1 }
neap.full
  A tensor with `value` in every place.
  > neap.full({ 2 }, 7) --> { 7, 7 }
neap.zeros_like
  Zeros with the shape of `t`, and by default its dtype and device.
  > neap.zeros_like(neap.ones { 2 }) --> { 0, 0 }
neap.ones_like
  Ones with the shape of `t`, and by default its dtype and device.
  > neap.ones_like(neap.zeros { 2 }) --> { 1, 1 }
neap.eye
  The identity matrix of `n` rows.
  > neap.eye(2) --> { { 1, 0 }, { 0, 1 } }
neap.range
  The numbers of Lua's `for`: `last` is included, and `step` is 1 by default.
  > neap.range(1, 7, 3) --> { 1, 4, 7 }
neap.linspace
  `n` evenly spaced numbers, with both ends.
  > neap.linspace(0, 1, 3) --> { 0, 0.5, 1 }
# Random numbers
neap.rand
  Uniform draws in [0, 1).
  > neap.rand { 100 }:lt(1):all() --> true
neap.randn
  Draws from the standard normal distribution.
  > neap.randn { 2, 3 }:shape() --> { 2, 3 }
neap.randint
  Uniform `int64` draws from `low` to `high`, both included.
  > neap.randint(1, 6, { 1000 }):max() --> 6
neap.randperm
  The numbers 1 to `n` in random order, as `int64`.
  > neap.randperm(3):sort() --> { 1, 2, 3 }
neap.multinomial
  Draws `n` positions in proportion to a vector of weights, or to each row of a matrix.
  > neap.tensor { 0, 5, 0 }:multinomial(2, true) --> { 2, 2 }
neap.seed(n: Integer)
  Restarts this Lua state's random numbers. A new state has seed 0, so a program repeats its draws unless it seeds.
  > neap.seed(os.time())
neap.random_state(): Tensor
  The state of the random numbers: two `int64`.
  > neap.random_state():shape() --> { 2 }
neap.set_random_state(state: Tensor)
  Goes back to a state from `random_state`.
  > local state, first = neap.random_state(), neap.rand { 3 }
  > neap.set_random_state(state)
  > neap.equal(neap.rand { 3 }, first) --> true
# Asking and reading
neap.is_tensor(value: any): boolean
  Whether the value is a tensor.
  > neap.is_tensor { 1, 2 } --> false
neap.shape(t: Tensor): integer[]
  The sizes, in a new table.
  > neap.zeros { 2, 3 }:shape() --> { 2, 3 }
neap.size(t: Tensor, dim: integer): integer
  The size of one dimension; -1 is the last.
  > neap.zeros { 2, 3 }:size(-1) --> 3
neap.ndim(t: Tensor): integer
  The number of dimensions.
  > neap.zeros { 2, 3 }:ndim() --> 2
neap.numel(t: Tensor): integer
  The number of elements.
  > neap.zeros { 2, 3 }:numel() --> 6
neap.dtype(t: Tensor): Dtype
  The name of the elements' type.
  > neap.tensor { true }:dtype() --> "bool"
neap.device(t: Tensor): Device
  Where the elements are: `"cpu"` or `"cuda"`.
  > neap.zeros { 2 }:device() --> "cpu"
neap.item(t: Tensor): any
  The only element, as a Lua value, with no gradient.
  > neap.ones { 3 }:sum():item() --> 3
neap.totable(t: Tensor): any
  The elements as nested Lua tables, with no gradient.
  > neap.eye(2):totable()[2] --> { 0, 1 }
neap.get(t: Tensor, ...: integer): any
  The element at a position for each dimension, as a Lua value.
  > neap.eye(2):get(2, -1) --> 1
neap.any
  Whether some element is true or not 0.
  > neap.tensor { 0, 2 }:any() --> true
neap.all
  Whether every element is true or not 0.
  > neap.tensor { 0, 2 }:all() --> false
neap.equal
  Whether the shapes and the elements are the same.
  > neap.equal(neap.range(1, 2), neap.tensor { 1, 2 }) --> true
neap.allclose
  Whether each element of `a` is within `atol + rtol * abs(b)` of `b`'s. The defaults are PyTorch's.
  > neap.allclose(neap.tensor(1.01), neap.tensor(1), { atol = 0.1 }) --> true
neap.show(t: Tensor, options?: { low?: number, high?: number, palette?: "heat"|"gray", \
    color?: "true"|"256"|"none", width?: integer, height?: integer })
  Draws `{1 or 3, h, w}` as an image, and a matrix or vector as a heat map, fitted to the terminal. `low` and `high`
  are the values at the ends of the palette. Without colour it uses shades of ASCII.
  > neap.show(neap.range(1, 8):unsqueeze(2) * neap.range(1, 8))
# Views, copies and writes
neap.select
  A view of one position of `dim`, without that dimension.
  > neap.tensor { { 1, 2 }, { 3, 4 } }:select(2, 1) --> { 1, 3 }
neap.slice
  A view from `first` to `last`, included; the defaults are 1, -1 and 1. `last = first - 1` is empty, and any other
  bound outside the tensor raises.
  > neap.range(1, 5):slice(1, 2, -1, 2) --> { 2, 4 }
neap.transpose
  A view with two dimensions swapped.
  > neap.tensor { { 1, 2 } }:transpose(1, 2) --> { { 1 }, { 2 } }
neap.permute
  A view with the dimensions in the given order.
  > neap.zeros { 4, 5, 3 }:permute { 3, 1, 2 }:shape() --> { 3, 4, 5 }
neap.squeeze
  A view without the dimensions of size 1: those named, or all.
  > neap.zeros { 1, 3, 1 }:squeeze():shape() --> { 3 }
neap.unsqueeze
  A view with a new dimension of size 1 at `dim`.
  > neap.zeros { 3 }:unsqueeze(1):shape() --> { 1, 3 }
neap.expand
  A view that repeats the dimensions of size 1; -1 keeps a size. Writing to it raises.
  > neap.tensor { 1, 2 }:expand { 2, -1 } --> { { 1, 2 }, { 1, 2 } }
neap.reshape
  The same elements in another shape, of which one size may be -1. It copies only where strides cannot describe that.
  > neap.range(1, 4):reshape { 2, -1 } --> { { 1, 2 }, { 3, 4 } }
neap.flatten
  Merges the dimensions from `first` to `last`, by default all, as `reshape` would.
  > neap.zeros { 2, 3, 4 }:flatten(2):shape() --> { 2, 12 }
neap.cast
  The elements in another dtype, or `t` if it has that one. To an integer it truncates and saturates, with NaN as 0.
  > neap.tensor { 1.9, 300 }:cast "uint8" --> { 1, 255 }
neap.to
  The tensor on a device, or `t` if it is there. It is differentiable.
  > neap.ones { 2 }:to("cpu"):device() --> "cpu"
neap.clone
  A copy that shares no memory.
  > neap.range(1, 2):clone() --> { 1, 2 }
neap.contiguous
  A copy in row-major order, or `t` if it is in that order.
  > neap.eye(2):select(2, 1):contiguous() --> { 1, 0 }
neap.detach
  The same memory, as a constant for `grad`.
  > local x = neap.tensor(3)
  > neap.grad(x, function() return x * x:detach() end) --> 3
neap.set(t: Tensor, ...: Operand): Tensor
  Takes a position for each dimension and then a value, writes it there, and returns `t`.
  > neap.zeros { 1, 2 }:set(1, 2, 5) --> { { 0, 5 } }
neap.fill_
  Writes `value` to every element, and returns `t`.
  > neap.zeros { 2 }:fill_(3) --> { 3, 3 }
neap.copy_
  Writes `src`, broadcast and cast, and returns `t`. In every write, a source that overlaps `t` acts as a copy would.
  > neap.zeros { 2 }:copy_(neap.range(1, 2)) --> { 1, 2 }
neap.add_
  Adds in place, and returns `t`.
  > neap.range(1, 2):add_(10) --> { 11, 12 }
neap.sub_
  Subtracts in place, and returns `t`.
  > neap.range(1, 2):sub_(1) --> { 0, 1 }
neap.mul_
  Multiplies in place, and returns `t`.
  > neap.range(1, 2):mul_(3) --> { 3, 6 }
neap.div_
  Divides in place, and returns `t`.
  > neap.tensor { 1, 2 }:div_(2) --> { 0.5, 1 }
]==]
