-- Argo CD's health check for every kind of manager-controller.io. `obj` is the object.
-- Argo CD leaves out Lua's string library unless told otherwise, so this does without it.
local status = obj.status or {}
if status.observedGeneration == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for manager-controller to see this spec" }
end

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local function has(name, value)
  return conditions[name] ~= nil and conditions[name].status == value
end

local function because(health, name)
  local condition = conditions[name] or {}
  return { status = health, message = (condition.reason or "Unknown") .. ": " .. (condition.message or "") }
end

if has("Stalled", "True") then return because("Degraded", "Stalled") end
if has("Healthy", "False") then return because("Degraded", "Healthy") end
if has("Reachable", "False") then return because("Degraded", "Reachable") end
-- A cluster's first backup may be in a later sync wave, so a missing one counts only after the alert's delay.
if has("Protected", "False") and conditions.Protected.reason ~= "AwaitingBackup" then
  return because("Degraded", "Protected")
end
local deadline = status.repairDeadline or {}
if deadline.state == "Missed" or deadline.state == "Passed" then
  return { status = "Degraded", message = "RepairMissed: " .. (deadline.message or "") }
end
if not has("Ready", "True") then return because("Progressing", "Ready") end
if obj.spec.suspend == true then return { status = "Suspended", message = "spec.suspend is true" } end

-- A first run can be weeks away, and a sync must not wait for it. Any other doubt is not health.
if has("Healthy", "Unknown") and conditions.Healthy.reason ~= "AwaitingFirstRun" then
  return because("Progressing", "Healthy")
end
return because("Healthy", conditions.Healthy and "Healthy" or "Ready")
