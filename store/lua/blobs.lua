-- Stored bytes: who is charged for them, and who holds them.

local USAGE, PENDING, STATS = 'covey:usage', 'covey:pending', 'covey:stats'
local SECOND = 1000000
local clock = redis.call('TIME')
local now = clock[1] * SECOND + clock[2]
local operations = {}

-- Redis would write a large Lua number with an exponent.
local function whole(number) return string.format('%d', number) end

local function after(seconds) return whole(now + seconds * SECOND) end

-- A script is not rolled back, so an operation refuses before its first write.
local function refuse(reason) error({err = 'ERR refused:' .. reason}) end

local function blob_key(id) return 'covey:blob:' .. id end

local function count(key, field, change)
  if redis.call('HINCRBY', key, field, whole(change)) == 0 then redis.call('HDEL', key, field) end
end

local function charge(owner, bytes)
  count(USAGE, '*', bytes)
  count(USAGE, owner, bytes)
end

local function usage(account) return tonumber(redis.call('HGET', USAGE, account) or 0) end

local function require_room(owner, bytes, quota)
  if usage('*') + bytes > quota.bytes then refuse('store_full') end
  if usage(owner) + bytes > quota.bytes_per_owner then refuse('owner_store_full') end
  local memory = redis.call('INFO', 'memory')
  local ceiling = tonumber(memory:match('\nmaxmemory:(%d+)'))
  local promised = tonumber(memory:match('\nused_memory:(%d+)')) + usage('*results')
  if ceiling > 0 and promised + bytes > 0.8 * ceiling then refuse('store_full') end
end

local function open_blob(id, owner, size, holders)
  redis.call('HSET', blob_key(id), 'owner', owner, 'size', whole(size), 'holders', holders)
  charge(owner, size)
end

-- A blob is {id}, or with `payload`, the position in ARGV of all the bytes of a small new one.
local function require_blobs(blobs, owner)
  local new_bytes = 0
  for _, blob in pairs(blobs) do
    if blob.payload then
      new_bytes = new_bytes + #ARGV[blob.payload]
    elseif redis.call('HGET', blob_key(blob.id), 'owner') ~= owner then
      refuse('blob_gone')
    end
  end
  return new_bytes
end

local function held_by(key) return cjson.decode(redis.call('HGET', key, 'blobs') or '{}') end

local function hold(key, owner, blobs)
  local held = held_by(key)
  for name, blob in pairs(blobs) do
    if blob.payload then
      open_blob(blob.id, owner, #ARGV[blob.payload], 0)
      redis.call('HSET', blob_key(blob.id), '0', ARGV[blob.payload])
    end
    redis.call('HINCRBY', blob_key(blob.id), 'holders', 1)
    held[name] = blob.id
  end
  redis.call('HSET', key, 'blobs', cjson.encode(held))
end

local function release(id)
  local key = blob_key(id)
  if redis.call('HINCRBY', key, 'holders', -1) > 0 then return end
  local owner, size = unpack(redis.call('HMGET', key, 'owner', 'size'))
  if owner then charge(owner, -size) end
  redis.call('UNLINK', key)
end

-- Another job's blobs are held under a prefix, and only until this one ends.
local function release_borrowed(key)
  local held = held_by(key)
  for name, id in pairs(held) do
    if name:find('/') then
      release(id)
      held[name] = nil
    end
  end
  redis.call('HSET', key, 'blobs', cjson.encode(held))
end

-- A large blob's writer is its first holder, until it lets go or falls silent.
function operations.begin_blob(call)
  if call.quota then require_room(call.owner, call.size, call.quota) end
  open_blob(call.id, call.owner, call.size, 1)
  redis.call('ZADD', PENDING, after(call.lease), call.id)
end

function operations.keep_blobs(call)
  for _, id in ipairs(call.ids) do redis.call('ZADD', PENDING, after(call.lease), id) end
end

function operations.leave_blobs(call)
  for _, id in ipairs(call.ids) do
    local holders = redis.call('HEXISTS', blob_key(id), 'holders')
    if redis.call('ZREM', PENDING, id) == 1 or holders == 0 then release(id) end
  end
end

function operations.require_room(call) require_room(call.owner, 1, call.quota) end
