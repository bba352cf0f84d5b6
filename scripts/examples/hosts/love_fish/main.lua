-- A LÖVE game whose fish learn to follow the food while you play. Hold the mouse button to lead it yourself.
-- Usage: love love_fish [FRAMES [SCREENSHOT.png]]    (with FRAMES it reports on itself, and quits)
local love = require "love"
local neap = require "neap"
local school = require "school"

local TRAINING_SECONDS, SCALE = 0.0012, 130
local graphics = love.graphics

local frames, screenshot
local frame, food_x, food_y, costs = 0, 0, 0, {}

---@param arguments string[]
function love.load(arguments)
  frames, screenshot = tonumber(arguments[1]), arguments[2]
  neap.set_threads(1) -- the other cores are the game's
  graphics.setBackgroundColor(0.04, 0.1, 0.18)
end

local function report()
  local distance = ((school.position - neap.tensor { food_x, food_y }) ^ 2):sum(2):sqrt():mean():item()
  local text = "%d frames, %d lessons: the loss went from %.3f to %.3f, and the fish are %.3f from the food"
  print(text:format(frame, #school.losses, school.losses[1], school.losses[#school.losses], distance))
  table.sort(costs)
  local median, high = costs[math.ceil(0.5 * #costs)], costs[math.ceil(0.99 * #costs)]
  print(("neap took %.2f ms a frame at the median, and %.2f at the 99th percentile"):format(median * 1e3, high * 1e3))
end

function love.update()
  frame = frame + 1
  food_x, food_y = 1.2 * math.sin(frame / 110), 0.7 * math.sin(frame / 70)
  if love.mouse.isDown(1) then
    food_x = (love.mouse.getX() - graphics.getWidth() / 2) / SCALE
    food_y = (love.mouse.getY() - graphics.getHeight() / 2) / SCALE
  end
  local started = neap.now()
  school.update(food_x, food_y, TRAINING_SECONDS)
  costs[frames and frame or 1] = neap.now() - started
  if frame == frames and screenshot then
    graphics.captureScreenshot(function(image)
      local file = assert(io.open(screenshot, "wb"))
      file:write(image:encode("png"):getString())
      file:close()
    end)
  elseif frames and frame > frames and #school.losses > 0 then
    report()
    love.event.quit()
  end
end

local function draw_losses()
  local points, losses = {}, school.losses
  for i = 1, #losses, math.ceil(#losses / 200 + 0.001) do
    points[#points + 1], points[#points + 2] = 12 + 200 * i / #losses, 100 - 65 * losses[i] / losses[1]
  end
  graphics.setColor(0.6, 0.9, 0.7)
  if #points >= 4 then graphics.line(points) end
  graphics.print(("%d lessons, %.1f ms this frame"):format(#losses, costs[#costs] * 1e3), 12, 8)
end

function love.draw()
  draw_losses()
  graphics.translate(graphics.getWidth() / 2, graphics.getHeight() / 2)
  graphics.setColor(1, 0.8, 0.3)
  graphics.circle("fill", food_x * SCALE, food_y * SCALE, 7)
  graphics.setColor(0.45, 0.8, 1)
  local velocities = school.velocity:totable()
  for i, position in ipairs(school.position:totable()) do
    graphics.push()
    graphics.translate(position[1] * SCALE, position[2] * SCALE)
    graphics.rotate(math.atan2(velocities[i][2], velocities[i][1]))
    graphics.polygon("fill", 6, 0, -4, 3, -4, -3)
    graphics.pop()
  end
end
