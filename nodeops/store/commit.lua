-- Compare-and-set for a batch of node records. JSON is never parsed here: cjson corrupts numbers.
-- KEYS: records, revisions, events, the pass's lock, and the prefixes of the indexes and of nodes' histories
-- ARGV: the lock's token or "", the most events to keep, the most of one node's, then for each node:
--       name, expected revision, new revision, record ("" deletes it),
--       and, one a line: events, the indexes that it leaves, those that it enters
if ARGV[1] ~= '' and redis.call('GET', KEYS[4]) ~= ARGV[1] then
  return {}
end
local function lines(text)
  return string.gmatch(text, '[^\n]+')
end
-- A call costs far more than its work, and Redis serves nobody else meanwhile. So like writes go as one.
local later = { HSET = {}, SREM = {}, SADD = {} }
local function defer(command, key, first, second)
  local values = later[command][key] or {}
  later[command][key] = values
  values[#values + 1] = first
  values[#values + 1] = second
end
local names = {}
for i = 4, #ARGV, 7 do
  names[#names + 1] = ARGV[i]
end
local revisions, changed, won = redis.call('HMGET', KEYS[2], unpack(names)), {}, {}
for n, name in ipairs(names) do
  local i = 7 * n - 3
  if (revisions[n] or '0') == ARGV[i + 1] and not changed[name] then
    changed[name] = true
    if ARGV[i + 3] == '' then
      redis.call('HDEL', KEYS[1], name)
      redis.call('HDEL', KEYS[2], name)
      redis.call('DEL', KEYS[6] .. name)
    else
      defer('HSET', KEYS[1], name, ARGV[i + 3])
      defer('HSET', KEYS[2], name, ARGV[i + 2])
    end
    for event in lines(ARGV[i + 4]) do
      local id = redis.call('XADD', KEYS[3], 'MAXLEN', '~', ARGV[2], '*', 'event', event)
      if redis.call('LPUSH', KEYS[6] .. name, id .. ' ' .. event) > tonumber(ARGV[3]) then
        redis.call('LTRIM', KEYS[6] .. name, 0, ARGV[3] - 1)
      end
    end
    for index in lines(ARGV[i + 5]) do
      defer('SREM', KEYS[5] .. index, name)
    end
    for index in lines(ARGV[i + 6]) do
      defer('SADD', KEYS[5] .. index, name)
    end
    won[#won + 1] = n - 1
  end
end
for command, writes in pairs(later) do
  for key, values in pairs(writes) do
    redis.call(command, key, unpack(values))
  end
end
return won
