-- Boosting with no bins and no histograms: it tries every split of every node. Arguments are Lua tables.
local function sums(rows, g, h)
  local gradient, hessian = 0, 0
  for _, i in ipairs(rows) do
    gradient, hessian = gradient + g[i], hessian + h[i]
  end
  return gradient, hessian
end

local function parted(x, rows, column, threshold, missing_goes_left)
  local left, right = {}, {}
  for _, i in ipairs(rows) do
    local value = x[i][column]
    table.insert((value < threshold or value ~= value and missing_goes_left) and left or right, i)
  end
  return left, right
end

local function grow(x, rows, g, h, depth, options, add)
  local function merit(part)
    local gradient, hessian = sums(part, g, h)
    return hessian >= options.min_child_weight and gradient ^ 2 / (hessian + options.lambda) or -math.huge
  end
  local best, children = merit(rows) + options.gamma + 1e-9, nil
  for column = 1, depth < options.max_depth and #x[1] or 0 do
    local tried = {}
    for _, i in ipairs(rows) do
      local threshold = x[i][column]
      for side = 1, threshold == threshold and not tried[threshold] and 2 or 0 do
        tried[threshold] = true
        local left, right = parted(x, rows, column, threshold, side == 2)
        if merit(left) + merit(right) > best then
          best, children = merit(left) + merit(right), { left, right }
        end
      end
    end
  end
  for _, child in ipairs(children or {}) do
    grow(x, child, g, h, depth + 1, options, add)
  end
  local gradient, hessian = sums(rows, g, h)
  for _, i in ipairs(children and {} or rows) do
    add(i, -options.learning_rate * gradient / (hessian + options.lambda))
  end
end

local function expectations(objective, scores)
  if objective ~= "multiclass" then return { objective == "binary" and 1 / (1 + math.exp(-scores[1])) or scores[1] } end
  local shares, total = {}, 0
  for _, score in ipairs(scores) do
    total = total + math.exp(score)
  end
  for k, score in ipairs(scores) do
    shares[k] = math.exp(score) / total
  end
  return shares
end

-- Returns the predictions for the training rows, in row-major order.
return function(x, y, weights, options)
  local objective, classes, rows, scores = options.objective, options.classes or 1, {}, {}
  local function target(i, k) return objective ~= "multiclass" and y[i] or y[i] == k and 1 or 0 end
  for i = 1, #x do
    rows[i], scores[i] = i, {}
  end
  for k = 1, classes do
    local weighted = {}
    for i = 1, #x do
      weighted[i] = weights[i] * target(i, k)
    end
    local sum, total = sums(rows, weighted, weights)
    local mean = sum / total
    for i = 1, #x do
      scores[i][k] = objective == "regression" and mean or math.log(objective == "binary" and mean / (1 - mean) or mean)
    end
  end
  local expected = {}
  for round = 0, options.rounds do
    for k = 1, round > 0 and classes or 0 do
      local g, h = {}, {}
      for i = 1, #x do
        local p = expected[i][k]
        g[i] = weights[i] * (p - target(i, k))
        h[i] = weights[i] * ({ regression = 1, binary = p * (1 - p), multiclass = 2 * p * (1 - p) })[objective]
      end
      grow(x, rows, g, h, 0, options, function(i, value) scores[i][k] = scores[i][k] + value end)
    end
    for i = 1, #x do
      expected[i] = expectations(objective, scores[i])
    end
  end
  local flat = {}
  for i = 1, #x * classes do
    flat[i] = expected[math.floor((i - 1) / classes) + 1][(i - 1) % classes + 1]
  end
  return flat
end
