import { LEASE_MS } from '../store.js';
import { REDIS_TIME, Script } from './script.js';

/**
 * KEYS[1] is a hash with a field for each gateway: when it expires, its leases and its report, a line each. ARGV is
 * this gateway's id, report and bids. No bid is granted more than the others leave, so the leases never add up to more
 * than a cap. The answer is the time, what was granted, and then each other gateway's id, expiry and report.
 * A field that has expired, or whose leases cannot be read, is removed.
 */
export const FLEET = new Script(`${REDIS_TIME}
local function leasesIn(text)
  local isJson, leases = pcall(cjson.decode, text)
  if not isJson or type(leases) ~= 'table' then return nil end
  for _, held in pairs(leases) do
    if type(held) ~= 'number' or not (held >= 0) then return nil end
  end
  return leases
end

local id, bids = ARGV[1], cjson.decode(ARGV[3])
local answer, taken = { string.format('%d', now), {} }, {}
local fields = redis.call('HGETALL', KEYS[1])
for index = 1, #fields, 2 do
  local other, value = fields[index], fields[index + 1]
  local _, headEnd, expiresAt, text = string.find(value, '^(%d+)\\n([^\\n]*)\\n')
  local leases = headEnd and leasesIn(text)
  if not leases or tonumber(expiresAt) <= now then
    redis.call('HDEL', KEYS[1], other)
  elseif other ~= id then
    for name, held in pairs(leases) do taken[name] = (taken[name] or 0) + held end
    answer[#answer + 1] = { other, expiresAt, string.sub(value, headEnd + 1) }
  end
end

local leases = {}
for index, bid in ipairs(bids) do
  local granted = math.max(0, math.min(bid.wanted, bid.total - (taken[bid.name] or 0)))
  answer[2][index] = tostring(granted)
  leases[bid.name] = math.max(granted, bid.inUse)
end
redis.call('HSET', KEYS[1], id, string.format('%d', now + ${LEASE_MS}) .. '\\n' .. cjson.encode(leases) .. '\\n' .. ARGV[2])
redis.call('PEXPIRE', KEYS[1], ${LEASE_MS})
return answer
`);
