-- The reference: the ops that compute. init.lua describes the format.
return [==[
# Elementwise
neap.neg
  The negative of each element: `-t`.
  > neap.tensor { 1, -2 }:neg() --> { -1, 2 }
neap.abs
  The absolute value.
  > neap.tensor { 1, -2 }:abs() --> { 1, 2 }
neap.sign
  -1, 0 or 1, by the sign of each element.
  > neap.tensor { -3, 0, 2 }:sign() --> { -1, 0, 1 }
neap.exp
  e to the power of each element.
  > neap.tensor { 0, 1 }:exp() --> { 1, 2.718 }
neap.expm1
  `exp(t) - 1`, accurate near 0.
  > neap.tensor { 0, 1 }:expm1() --> { 0, 1.718 }
neap.log
  The natural logarithm.
  > neap.tensor { 1, 10 }:log() --> { 0, 2.303 }
neap.log1p
  `log(1 + t)`, accurate near 0.
  > neap.tensor { 0, 1 }:log1p() --> { 0, 0.693 }
neap.sqrt
  The square root.
  > neap.tensor { 4, 9 }:sqrt() --> { 2, 3 }
neap.rsqrt
  `1 / sqrt(t)`.
  > neap.tensor { 4, 16 }:rsqrt() --> { 0.5, 0.25 }
neap.sin
  The sine of angles in radians.
  > neap.tensor { 0, math.pi / 2 }:sin() --> { 0, 1 }
neap.cos
  The cosine of angles in radians.
  > neap.tensor { 0, math.pi }:cos() --> { 1, -1 }
neap.tan
  The tangent of angles in radians.
  > neap.tensor { 0, math.pi / 4 }:tan() --> { 0, 1 }
neap.tanh
  The hyperbolic tangent.
  > neap.tensor { 0, 1 }:tanh() --> { 0, 0.762 }
neap.erf
  The error function.
  > neap.tensor { 0, 1 }:erf() --> { 0, 0.843 }
neap.sigmoid
  `1 / (1 + exp(-t))`.
  > neap.tensor { 0, 2 }:sigmoid() --> { 0.5, 0.881 }
neap.relu
  `maximum(t, 0)`, whose gradient at 0 is 0.
  > neap.tensor { -1, 2 }:relu() --> { 0, 2 }
neap.silu
  `t * sigmoid(t)`.
  > neap.tensor { 0, 1 }:silu() --> { 0, 0.731 }
neap.softplus
  `log(1 + exp(t))`, without overflow.
  > neap.tensor { 0, 100 }:softplus() --> { 0.693, 100 }
neap.gelu
  `t` times the normal distribution function at `t`. `approximate = "tanh"` picks that approximation.
  > neap.tensor { 0, 1 }:gelu() --> { 0, 0.841 }
neap.leaky_relu
  `t` where it is positive, else `slope * t`. The slope is 0.01 by default.
  > neap.tensor { -100, 2 }:leaky_relu() --> { -1, 2 }
neap.floor
  Rounds down.
  > neap.tensor { -1.5, 1.5 }:floor() --> { -2, 1 }
neap.ceil
  Rounds up.
  > neap.tensor { -1.5, 1.5 }:ceil() --> { -1, 2 }
neap.round
  Rounds to the nearest whole number, and a half to the even one.
  > neap.tensor { 0.5, 1.5, 1.7 }:round() --> { 0, 2, 2 }
neap.isnan
  Whether each element is NaN.
  > neap.tensor { 1, 0 / 0 }:isnan() --> { false, true }
neap.logical_not
  Whether each element is false or 0.
  > neap.tensor { 0, 2 }:logical_not() --> { true, false }
neap.clamp
  Limits each element to `low` and `high`, of which one may be nil.
  > neap.tensor { -5, 0.5, 5 }:clamp(0, 1) --> { 0, 0.5, 1 }
neap.add
  `a + b`. As in every elementwise op, the operands broadcast, and either may be a Lua number.
  > neap.tensor { 1, 2 }:add(10) --> { 11, 12 }
neap.sub
  `a - b`.
  > neap.tensor { 1, 2 }:sub(1) --> { 0, 1 }
neap.mul
  `a * b`, element by element.
  > neap.tensor { 1, 2 }:mul(3) --> { 3, 6 }
neap.div
  `a / b`: true division, for integers too.
  > neap.tensor { 1, 2 }:div(2) --> { 0.5, 1 }
neap.pow
  `a ^ b`.
  > neap.tensor { 2, 3 }:pow(2) --> { 4, 9 }
neap.mod
  `a % b`, which has the sign of `b`. An integer divisor of 0 raises.
  > neap.tensor { -1, 4 }:mod(3) --> { 2, 1 }
neap.floor_div
  `a / b` rounded down. An integer divisor of 0 raises.
  > neap.tensor { -1, 7 }:floor_div(2) --> { -1, 3 }
neap.minimum
  The smaller of each pair.
  > neap.tensor { 1, 5 }:minimum(3) --> { 1, 3 }
neap.maximum
  The larger of each pair.
  > neap.tensor { 1, 5 }:maximum(3) --> { 3, 5 }
neap.atan2
  The angle in radians of the point with y = `a` and x = `b`.
  > neap.tensor { 0, 1 }:atan2(1) --> { 0, 0.785 }
neap.eq
  Where `a` equals `b`.
  > neap.tensor { 1, 2 }:eq(2) --> { false, true }
neap.ne
  Where `a` differs from `b`.
  > neap.tensor { 1, 2 }:ne(2) --> { true, false }
neap.lt
  Where `a` is below `b`.
  > neap.tensor { 1, 2 }:lt(2) --> { true, false }
neap.le
  Where `a` is at most `b`.
  > neap.tensor { 2, 3 }:le(2) --> { true, false }
neap.gt
  Where `a` is above `b`.
  > neap.tensor { 2, 3 }:gt(2) --> { false, true }
neap.ge
  Where `a` is at least `b`.
  > neap.tensor { 1, 2 }:ge(2) --> { false, true }
neap.logical_and
  Where both are true or not 0.
  > neap.tensor { true, false }:logical_and(true) --> { true, false }
neap.logical_or
  Where either is true or not 0.
  > neap.tensor { true, false }:logical_or(false) --> { true, false }
neap.where
  `a` where the condition is true, and `b` elsewhere.
  > neap.tensor { true, false }:where(1, -1) --> { 1, -1 }
# Reducing and ordering
neap.sum
  The sum over `dims`: a number, a table, or nil for all. `keepdim` leaves them in the shape, with size 1.
  > neap.tensor { { 1, 2 }, { 3, 4 } }:sum(2) --> { 3, 7 }
neap.mean
  The mean over `dims`, by default all.
  > neap.tensor { { 1, 2 }, { 3, 4 } }:mean(1, true) --> { { 2, 3 } }
neap.prod
  The product over `dims`, by default all.
  > neap.range(1, 4):prod() --> 24
neap.min
  The least value over `dims`, by default all. `argmin` gives its position.
  > neap.tensor { 3, 1, 2 }:min() --> 1
neap.max
  The greatest value over `dims`, by default all. `argmax` gives its position.
  > neap.tensor { 3, 1, 2 }:max() --> 3
neap.var
  The variance over `dims`, by default all. It divides by n - 1.
  > neap.tensor { 1, 3, 5 }:var() --> 4
neap.std
  The standard deviation over `dims`, by default all: the root of `var`.
  > neap.tensor { 1, 3, 5 }:std() --> 2
neap.logsumexp
  `log(sum(exp(t)))` over `dims`, by default all, without overflow.
  > neap.zeros { 2 }:logsumexp() --> 0.693
neap.argmin
  The position of the least value along `dim`, or without it in row-major order.
  > neap.tensor { 3, 1, 2 }:argmin() --> 2
neap.argmax
  The position of the greatest value along `dim`, or without it in row-major order.
  > neap.tensor { { 1, 9 }, { 8, 2 } }:argmax(2) --> { 2, 1 }
neap.cumsum
  The running sum along `dim`.
  > neap.range(1, 3):cumsum(1) --> { 1, 3, 6 }
neap.softmax
  `exp(t)`, scaled to sum to 1 along `dim`.
  > neap.tensor { 0, math.log(3) }:softmax(1) --> { 0.25, 0.75 }
neap.log_softmax
  The logarithm of `softmax`, accurate for small probabilities.
  > neap.zeros { 2 }:log_softmax(1) --> { -0.693, -0.693 }
neap.sort
  The values in order along `dim`, by default the last, and their positions. It is stable, and puts NaN above all.
  > local values, positions = neap.tensor { 30, 10, 20 }:sort()
  > positions --> { 2, 3, 1 }
neap.topk
  The `k` largest values along `dim`, by default the last, and their positions, in the order of `sort`.
  `largest = false` gives the smallest.
  > neap.tensor { 30, 10, 20 }:topk(2) --> { 30, 20 }
# Multiplying, combining and indexing
neap.matmul
  The product of vectors, matrices or broadcast batches of matrices, of one dtype. Integers work too.
  > neap.tensor { { 1, 2 }, { 3, 4 } }:matmul(neap.ones { 2 }) --> { 3, 7 }
neap.cat
  Joins tensors along `dim`, by default 1.
  > neap.cat { neap.zeros { 1 }, neap.ones { 2 } } --> { 0, 1, 1 }
neap.stack
  Joins tensors of one shape along a new dimension `dim`, by default 1.
  > neap.stack { neap.zeros { 2 }, neap.ones { 2 } } --> { { 0, 0 }, { 1, 1 } }
neap.split(t: Tensor, size: integer, dim?: integer): Tensor[]
  Copies of consecutive pieces along `dim`, by default 1. The last may be shorter.
  > neap.range(1, 3):split(2) --> { { 1, 2 }, { 3 } }
neap.flip
  Reverses the order along `dims`.
  > neap.range(1, 3):flip(1) --> { 3, 2, 1 }
neap.roll
  Moves element `i` of each of `dims` to `i + shift`, and wraps around at the end. There are as many shifts as
  dimensions, and any integer will do. Without `dims`, one shift rolls all the elements in row-major order.
  > neap.roll(neap.range(1, 4), 1) --> { 4, 1, 2, 3 }
  > neap.tensor { { 1, 2, 3 }, { 4, 5, 6 } }:roll(-1, 2)[1] --> { 2, 3, 1 }
neap.tril
  Zeroes what is above diagonal `k` of each matrix. The main one is 0, the default.
  > neap.ones { 2, 2 }:tril() --> { { 1, 0 }, { 1, 1 } }
neap.triu
  Zeroes what is below diagonal `k` of each matrix. The main one is 0, the default.
  > neap.ones { 2, 2 }:triu(1) --> { { 0, 1 }, { 0, 0 } }
neap.index_select
  A copy of the given positions of `dim`, which may repeat.
  > neap.tensor { 10, 20, 30 }:index_select(1, { 3, 1, 3 }) --> { 30, 10, 30 }
neap.gather
  For each element of `index`, that of `t` in the same place, but at the position that it names along `dim`.
  > neap.tensor { { 1, 2 }, { 3, 4 } }:gather(2, { { 2 }, { 1 } }) --> { { 2 }, { 3 } }
neap.scatter_add
  A copy of `t`, with each element of `src` added at the position along `dim` that `index` names.
  > neap.zeros { 2 }:scatter_add(1, { 2, 2, 1 }, neap.ones { 3 }) --> { 1, 2 }
neap.masked_select
  A vector of the elements where the mask is true.
  > local t = neap.tensor { -1, 2, 3 }
  > t:masked_select(t:gt(0)) --> { 2, 3 }
neap.nonzero
  The positions of the elements that are not 0, a row for each.
  > neap.tensor { 0, 5, 7 }:nonzero() --> { { 2 }, { 3 } }
neap.one_hot
  For each label, `n` numbers with a 1 at its position.
  > neap.one_hot({ 2, 1 }, 3) --> { { 0, 1, 0 }, { 1, 0, 0 } }
# Sparse rows
neap.sparse_fill_empty_rows
  Gives each row that has no entry one with the value `default`. It returns the indices and values grouped by row,
  which rows were empty, and the position to which each given entry went.
  > local values = neap.tensor { 7 }
  > local _, filled = neap.sparse_fill_empty_rows({ { 2, 1 } }, values, { 2, 2 }, -1)
  > filled --> { -1, 7 }
neap.sparse_fill_empty_rows_grad
  The gradient of the values, gathered through the map, and that of the default: the sum of the rest.
  > neap.sparse_fill_empty_rows_grad({ 2 }, neap.tensor { 5, 6 }) --> { 6 }
neap.sparse_to_dense
  The dense tensor of `{n, rank}` indices and `{n}` values. Entries at one place add up.
  > neap.sparse_to_dense({ { 1, 2 } }, neap.tensor { 7 }, { 1, 3 }) --> { { 0, 7, 0 } }
neap.segment_sum
  `n` rows, of which row `i` is the sum of the rows of `values` whose id is `i`.
  > neap.tensor { 1, 2, 4 }:segment_sum({ 2, 1, 2 }, 2) --> { 2, 5 }
]==]
