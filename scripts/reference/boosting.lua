-- The reference: training boosted trees. init.lua describes the format.
return [==[
# Boosting
neap.boost.train(x: Tensor, y: Tensor, options?: { objective?: string|function, rounds?: integer, max_depth?: integer, \
    learning_rate?: number, bins?: integer, lambda?: number, gamma?: number, min_child_weight?: number, \
    subsample?: number, colsample_bytree?: number, seed?: integer, classes?: integer, base_score?: number, \
    weights?: Tensor, validation?: Tensor[], early_stopping_rounds?: integer, names?: string[], progress?: boolean, \
    distributed?: boolean }): Forest, { rounds: integer, validation: number[] }
  Fits gradient-boosted trees to the rows of `x`, in which NaN is missing. `objective` is `"regression"`, `"binary"`,
  `"multiclass"`, or a loss `function(scores, y)`. The second result has the rounds kept and each validation loss.
  > local x, y = neap.tensor { { 1 }, { 2 } }, neap.tensor { 10, 30 }
  > neap.boost.train(x, y, { rounds = 1, learning_rate = 1, lambda = 0, progress = false }):predict(x) --> { 10, 30 }
]==]
