local love = require "love"

---@param settings table
function love.conf(settings)
  settings.window.title, settings.window.width, settings.window.height = "Fish that learn", 640, 400
  settings.modules.audio, settings.modules.sound, settings.modules.joystick = false, false, false
end
