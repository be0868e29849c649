-- Compare-and-set for a batch of node records. JSON is never parsed here: cjson corrupts numbers.
-- KEYS: records, revisions, events, the pass's lock
-- ARGV: the lock's token or "", the most events to keep, then for each node:
--       name, expected revision, new revision, record ("" deletes it), events (one a line)
if ARGV[1] ~= '' and redis.call('GET', KEYS[4]) ~= ARGV[1] then
  return {}
end
local won = {}
for i = 3, #ARGV, 5 do
  local name = ARGV[i]
  if (redis.call('HGET', KEYS[2], name) or '0') == ARGV[i + 1] then
    if ARGV[i + 3] == '' then
      redis.call('HDEL', KEYS[1], name)
      redis.call('HDEL', KEYS[2], name)
    else
      redis.call('HSET', KEYS[1], name, ARGV[i + 3])
      redis.call('HSET', KEYS[2], name, ARGV[i + 2])
    end
    for event in string.gmatch(ARGV[i + 4], '[^\n]+') do
      redis.call('XADD', KEYS[3], 'MAXLEN', '~', ARGV[2], '*', 'event', event)
    end
    won[#won + 1] = (i - 3) / 5
  end
end
return won
