-- What jobs and datasets share: an owner, a place in its lists, held blobs and an expiry.

local EXPIRY = 'covey:expiry'

local function record_key(kind, id) return 'covey:' .. kind .. ':' .. id end

local function list_key(owner, name) return 'covey:list:' .. owner .. ':' .. name end

local function read(key, ...)
  local names, record = {...}, {}
  for position, value in ipairs(redis.call('HMGET', key, ...)) do record[names[position]] = value end
  return record
end

local function require_owner(key, owner)
  if redis.call('HGET', key, 'owner') ~= owner then refuse('not_found') end
end

local function start_expiry(key)
  local ttl = redis.call('HGET', key, 'ttl')
  if not ttl then return end
  redis.call('HSET', key, 'expires', after(ttl))
  redis.call('ZADD', EXPIRY, after(ttl), key)
end

local function renew(key)
  if redis.call('HEXISTS', key, 'expires') == 1 then start_expiry(key) end
end

-- `about` is the record's own JSON; `promised` is room for a result that is still to come.
local function create(kind, call, about, promised)
  local key, size = record_key(kind, call.id), #about + 1024
  require_room(call.owner, require_blobs(call.blobs, call.owner) + size + promised, call.quota)
  redis.call('HSET', key, 'owner', call.owner, 'created', whole(now), 'about', about, 'size', whole(size))
  if call.ttl then redis.call('HSET', key, 'ttl', call.ttl) end
  redis.call('ZADD', list_key(call.owner, kind), whole(now), call.id)
  charge(call.owner, size + promised)
  hold(key, call.owner, call.blobs)
  return key
end

local function erase(kind, id)
  local key = record_key(kind, id)
  local record = read(key, 'owner', 'size', 'status', 'idempotency')
  for _, blob in pairs(held_by(key)) do release(blob) end
  charge(record.owner, -(record.size or 0))
  redis.call('ZREM', list_key(record.owner, kind), id)
  if record.status then redis.call('ZREM', list_key(record.owner, record.status), id) end
  if record.idempotency then redis.call('DEL', record.idempotency) end
  redis.call('ZREM', EXPIRY, key)
  redis.call('UNLINK', key)
end

function operations.create_dataset(call)
  local key = create('dataset', call, ARGV[call.about], 0)
  start_expiry(key)
  return {call.id, redis.call('HGETALL', key)}
end

function operations.delete_dataset(call)
  require_owner(record_key('dataset', call.id), call.owner)
  erase('dataset', call.id)
end

function operations.renew(call)
  require_owner(call.key, call.owner)
  renew(call.key)
end
