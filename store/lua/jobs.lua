-- The job state machine. Covey's record is the truth; RQ's keys follow it in the same step.
--
--   queued -> running -> succeeded, failed     running -> queued (its process is gone)
--   queued, running -> cancelled
--
-- A part of a job (one of its candidates) is a record of the same kind, in nobody's lists.

local LEASES = 'covey:leases'
local FINAL = {succeeded = true, failed = true, cancelled = true}
local MAX_DEATHS = 3

local function job_key(id) return record_key('job', id) end

local function part_id(id, part) return id .. '-' .. part end

local function queued_key(queue) return 'covey:queued:' .. queue end

local function enqueue(id, queue, push)
  redis.call('HSET', RQ.job .. id, 'data', RQ.task, 'origin', queue, 'status', 'queued')
  redis.call(push, RQ.queues[queue].waiting, id)
  redis.call('SADD', queued_key(queue), id)
end

local function unqueue(id, queue)
  redis.call('DEL', RQ.job .. id)
  if redis.call('LREM', RQ.queues[queue].taken, 0, id) == 0 then
    redis.call('LREM', RQ.queues[queue].waiting, 1, id)
  end
  redis.call('SREM', queued_key(queue), id)
end

local function observe(histogram, queue, since)
  local seconds, bucket = (now - since) / SECOND, 1
  while BUCKETS[bucket] and seconds > BUCKETS[bucket] do bucket = bucket + 1 end
  redis.call('HINCRBY', STATS, histogram .. ':' .. queue .. ':' .. bucket - 1, 1)
  redis.call('HINCRBYFLOAT', STATS, histogram .. ':' .. queue .. ':sum', seconds)
end

local function keep_books(id, job, status)
  redis.call('ZREM', list_key(job.owner, job.status), id)
  redis.call('ZADD', list_key(job.owner, status), job.created, id)
  if status == 'running' and not job.started then observe('wait', job.queue, job.created) end
  if status == 'queued' then redis.call('HINCRBY', STATS, 'requeued', 1) end
  if not FINAL[status] then return end
  if job.status == 'running' then observe('run', job.queue, job.started) end
  redis.call('HINCRBY', STATS, status, 1)
  charge(job.owner, -job.promised)
  count(USAGE, '*results', -job.promised)
  release_borrowed(job_key(id))
  start_expiry(job_key(id))
  redis.call('PUBLISH', ENDED, id)
end

-- The one compare-and-set. A running job moves only under its attempt's token; a queued one has none.
local function move(id, token, status, ...)
  local key = job_key(id)
  local job = read(key, 'status', 'token', 'owner', 'queue', 'created', 'started', 'promised', 'parts', 'part')
  if not job.status or FINAL[job.status] or job.token ~= token then return false end
  if job.status == 'queued' then unqueue(id, job.queue) end
  redis.call('ZREM', LEASES, id)
  redis.call('HDEL', key, 'token', 'stage', 'fraction', 'suspect')
  redis.call('HSET', key, 'status', status, ...)
  if status == 'queued' then enqueue(id, job.queue, 'LPUSH') end
  if FINAL[status] then
    redis.call('HSET', key, 'finished', whole(now))
    for part = 0, (job.parts or 0) - 1 do
      move(part_id(id, part), redis.call('HGET', job_key(part_id(id, part)), 'token'), 'cancelled')
      erase('job', part_id(id, part))
    end
  end
  if not job.part then keep_books(id, job, status) end
  return true
end

local function fail(id, token, code, detail)
  return move(id, token, 'failed', 'error', cjson.encode({code = code, detail = detail}))
end

local function holds(call) return redis.call('HGET', job_key(call.id), 'token') == call.token end

function operations.repeated(call)
  local id, fingerprint = unpack(redis.call('HMGET', call.idempotency, 'job', 'fingerprint'))
  if not id then return false end
  if fingerprint ~= call.fingerprint then refuse('idempotency_conflict') end
  return {id, redis.call('HGETALL', job_key(id))}
end

function operations.submit(call)
  local earlier = call.idempotency and operations.repeated(call)
  if earlier then return earlier end
  local waiting = 0
  for queue in pairs(RQ.queues) do waiting = waiting + redis.call('SCARD', queued_key(queue)) end
  if waiting >= call.quota.queued then refuse('queue_full') end
  if redis.call('ZCARD', list_key(call.owner, 'queued')) >= call.quota.queued_per_owner then
    refuse('owner_queue_full')
  end
  local key = create('job', call, ARGV[call.about], call.promised)
  count(USAGE, '*results', call.promised)
  redis.call('HSET', key, 'status', 'queued', 'queue', call.queue)
  redis.call('HSET', key, 'timeout', call.timeout, 'promised', whole(call.promised))
  redis.call('ZADD', list_key(call.owner, 'queued'), whole(now), call.id)
  if call.idempotency then
    redis.call('HSET', call.idempotency, 'job', call.id, 'fingerprint', call.fingerprint)
    redis.call('HSET', key, 'idempotency', call.idempotency)
  end
  for _, used in ipairs(call.uses) do renew(used) end
  enqueue(call.id, call.queue, 'RPUSH')
  return {call.id, redis.call('HGETALL', key)}
end

function operations.start(call)
  if not move(call.id, false, 'running', 'token', call.token, 'started', whole(now)) then return false end
  redis.call('ZADD', LEASES, after(call.lease), call.id)
  return {call.id, redis.call('HGETALL', job_key(call.id))}
end

local function share_of_parts_done(id, parts)
  local done = 0
  for number = 0, parts - 1 do
    local part = read(job_key(part_id(id, number)), 'status', 'fraction')
    done = done + (FINAL[part.status] and 1 or part.fraction or 0)
  end
  return done / parts
end

-- Whether the attempt may go on. If so, its lease and its progress are renewed.
function operations.beat(call)
  if not holds(call) then return false end
  local job = read(job_key(call.id), 'started', 'timeout', 'queue', 'parts', 'fraction')
  if job.timeout and now > job.started + job.timeout * SECOND then
    local detail = 'The job ran past its limit of ' .. job.timeout .. ' seconds. '
    return not fail(call.id, call.token, 'timeout', detail .. 'Raise timeout_seconds, or use fewer rows.')
  end
  if job.queue == 'quick' and now > job.started + call.quick_limit * SECOND then
    redis.call('HSET', job_key(call.id), 'queue', 'main')
    return not move(call.id, call.token, 'queued')
  end
  local fraction = math.max(call.fraction, tonumber(job.fraction or 0))
  if job.parts then fraction = math.max(fraction, 0.9 * share_of_parts_done(call.id, job.parts)) end
  redis.call('HSET', job_key(call.id), 'stage', call.stage, 'fraction', fraction)
  redis.call('HDEL', job_key(call.id), 'suspect')
  redis.call('ZADD', LEASES, after(call.lease), call.id)
  return true
end

function operations.succeed(call)
  if not holds(call) then return false end
  local key = job_key(call.id)
  local owner = redis.call('HGET', key, 'owner')
  require_blobs(call.blobs, owner)
  hold(key, owner, call.blobs)
  redis.call('HSET', key, 'about', ARGV[call.about])
  return move(call.id, call.token, 'succeeded')
end

function operations.fail(call)
  return move(call.id, call.token, 'failed', 'error', cjson.encode(call.error))
end

function operations.give_back(call)
  if not holds(call) then return false end
  if call.died and redis.call('HINCRBY', job_key(call.id), 'deaths', 1) >= MAX_DEATHS then
    local detail = "The job's process died " .. MAX_DEATHS .. ' times. Lack of memory is the likely cause: '
    return fail(call.id, call.token, 'worker_died', detail .. 'use fewer rows, or give the workers more.')
  end
  return move(call.id, call.token, 'queued')
end

-- Parts outlive an attempt, so the next one finds the finished ones done.
function operations.split(call)
  local key = job_key(call.id)
  if not holds(call) or redis.call('HSETNX', key, 'parts', call.parts) == 0 then return end
  local job = read(key, 'owner', 'queue')
  for part = 0, call.parts - 1 do
    local id = part_id(call.id, part)
    redis.call('HSET', job_key(id), 'owner', job.owner, 'queue', job.queue, 'created', whole(now))
    redis.call('HSET', job_key(id), 'status', 'queued', 'about', '{}', 'parent', call.id, 'part', part)
    enqueue(id, job.queue, 'RPUSH')
  end
end

function operations.cancel(call)
  require_owner(job_key(call.id), call.owner)
  move(call.id, redis.call('HGET', job_key(call.id), 'token'), 'cancelled')
end

function operations.delete_job(call)
  operations.cancel(call)
  erase('job', call.id)
end

local function overdue(key) return redis.call('ZRANGEBYSCORE', key, '-inf', whole(now), 'LIMIT', 0, 500) end

-- A job that a live worker is just taking may be queued twice: only one start can succeed.
local function restore_queue(queue, keys)
  local listed = {}
  redis.call('DEL', keys.taken)
  for _, id in ipairs(redis.call('LRANGE', keys.waiting, 0, -1)) do listed[id] = true end
  for _, id in ipairs(redis.call('SMEMBERS', queued_key(queue))) do
    if not listed[id] then enqueue(id, queue, 'LPUSH') end
  end
end

-- Mends all that a killed process can leave behind, and removes what has expired.
function operations.reconcile(call)
  local abandoned = {}
  for _, id in ipairs(overdue(LEASES)) do
    -- Every lease is overdue after an outage, so a worker first gets a moment to speak up.
    if redis.call('HSETNX', job_key(id), 'suspect', 1) == 1 then
      redis.call('ZADD', LEASES, after(call.grace), id)
    elseif move(id, redis.call('HGET', job_key(id), 'token'), 'queued') then
      table.insert(abandoned, id)
    end
  end
  for queue, keys in pairs(RQ.queues) do restore_queue(queue, keys) end
  for _, key in ipairs(overdue(EXPIRY)) do erase(key:match('^covey:(%a+):(.*)')) end
  operations.leave_blobs({ids = overdue(PENDING)})
  return abandoned
end
