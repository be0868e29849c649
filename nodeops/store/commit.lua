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
local won = {}
for i = 4, #ARGV, 7 do
  local name = ARGV[i]
  if (redis.call('HGET', KEYS[2], name) or '0') == ARGV[i + 1] then
    if ARGV[i + 3] == '' then
      redis.call('HDEL', KEYS[1], name)
      redis.call('HDEL', KEYS[2], name)
      redis.call('DEL', KEYS[6] .. name)
    else
      redis.call('HSET', KEYS[1], name, ARGV[i + 3])
      redis.call('HSET', KEYS[2], name, ARGV[i + 2])
    end
    for event in lines(ARGV[i + 4]) do
      local id = redis.call('XADD', KEYS[3], 'MAXLEN', '~', ARGV[2], '*', 'event', event)
      redis.call('LPUSH', KEYS[6] .. name, id .. ' ' .. event)
      redis.call('LTRIM', KEYS[6] .. name, 0, ARGV[3] - 1)
    end
    for index in lines(ARGV[i + 5]) do
      redis.call('SREM', KEYS[5] .. index, name)
    end
    for index in lines(ARGV[i + 6]) do
      redis.call('SADD', KEYS[5] .. index, name)
    end
    won[#won + 1] = (i - 4) / 7
  end
end
return won
