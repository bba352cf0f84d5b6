-- The reference: trained trees. init.lua describes the format.
return [==[
# Forests
table neap.boost
  Boosted trees, and their models in XGBoost's JSON format.
neap.boost.load(path: string, options?: { all_rounds?: boolean }): Forest
  Reads a model that neap or XGBoost saved as JSON. One that stopped early ends at its best round, unless `all_rounds`.
  > local path = os.tmpname()
  > neap.boost.train(neap.randn { 50, 3 }, neap.randn { 50 }):save(path)
  > neap.boost.load(path):columns() --> 3
  > os.remove(path)
neap.boost.decode(text: string, options?: { all_rounds?: boolean }): Forest
  The same from a string.
  > local text = neap.boost.train(neap.randn { 50, 3 }, neap.randn { 50 }):encode()
  > neap.boost.decode(text):columns() --> 3
class Forest
  A trained sum of trees. It never changes, so any threads may use it.
Forest:predict(x: Tensor|number[], options?: { raw?: boolean }): any
  Values or probabilities for a matrix of rows or one row; with `raw`, the sums of the trees. NaN is missing. A table
  of numbers gives a number, or a table for several outputs.
  > local model = neap.boost.train(neap.randn { 50, 3 }, neap.full({ 50 }, 7))
  > model:predict(neap.randn { 2, 3 }) --> { 7, 7 }
  > model:predict { 0.5, 0 / 0, 2 } --> 7
Forest:importance(kind?: string): Tensor
  For each column, the mean `"gain"` (the default) or `"cover"` of its splits, their `"total_gain"` or `"total_cover"`,
  or their count, `"weight"`.
  > local x = neap.randn { 50, 3 }
  > neap.boost.train(x, x:select(2, 2)):importance():argmax() --> 2
Forest:columns(): integer
  How many numbers a row has.
  > neap.boost.train(neap.randn { 50, 3 }, neap.randn { 50 }):columns() --> 3
Forest:outputs(): integer
  How many numbers it predicts for a row.
  > neap.boost.train(neap.randn { 50, 3 }, neap.randn { 50 }):outputs() --> 1
Forest:trees(): integer
  How many trees it has, for all outputs together.
  > neap.boost.train(neap.randn { 50, 3 }, neap.randn { 50 }, { rounds = 4 }):trees() --> 4
Forest:objective(): string
  `"regression"`, `"binary"`, `"multiclass"`, `"custom"` for a Lua loss, or XGBoost's name for any other.
  > neap.boost.train(neap.randn { 50, 3 }, neap.randn { 50 }):objective() --> "regression"
Forest:names(): string[]?
  The names of the columns, if it has them.
  > neap.boost.train(neap.randn { 50, 3 }, neap.randn { 50 }):names() --> nil
Forest:save(path: string)
  Writes it in XGBoost's JSON format, atomically.
  > local path = os.tmpname()
  > neap.boost.train(neap.randn { 50, 3 }, neap.randn { 50 }):save(path)
  > os.remove(path)
Forest:encode(): string
  The same as a string.
  > neap.boost.train(neap.randn { 50, 3 }, neap.randn { 50 }):encode():sub(3, 9) --> "learner"
Forest:free()
  Releases this handle of the forest now.
  > neap.boost.train(neap.randn { 50, 3 }, neap.randn { 50 }):free()
]==]
