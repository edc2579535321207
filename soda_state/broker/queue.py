"""A project's Dramatiq queue in Redis, for callers to produce to and the relay to consume.

Callers enqueue with Dramatiq's own broker. Its consumer, though, takes a message off the list
before it is safe elsewhere, and puts a dead worker's back at the far end, in no order. So the
relay reads the head of the list in place, and takes messages only once they are in `queue.db`.
The list is then the one record of order, and neither side needs to number or remember anything.

The keys are Dramatiq's, as `dramatiq/brokers/redis/dispatch.lua` lays them out. That is not a
public interface, so pyproject.toml pins Dramatiq's minor version, and a test compares the layout.
"""

import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import ResultBackend

from soda_state.broker import protocol
from soda_state.broker.protocol import AnyRequest, Reply
from soda_state.broker.redis import Broker

LEASE_SECONDS = 6
_REPLY_SECONDS = 60
_RESULT_SECONDS = 600  # Dramatiq's default.
_BATCH_SIZE = 256
_BATCH_BYTES = 4 * 1024 * 1024

# A message that is too large is cut down to the fields that address its result.
_READ = """
    local function read(id, max_bytes)
        local data = redis.call('hget', KEYS[2], id)
        if not data or #data <= tonumber(max_bytes) then return data end
        local is_json, message = pcall(cjson.decode, data)
        if not is_json or type(message) ~= 'table' then return '' end
        return cjson.encode({
            actor_name = string.sub(tostring(message.actor_name), 1, 1000),
            message_id = type(message.message_id) == 'string'
                and string.sub(message.message_id, 1, 1000),
            is_too_large = true,
        })
    end
"""
# A Redis that is full lets a script go on only if its first write frees memory, as all these do.
_READ_PENDING = f"""{_READ}
    local data = read(ARGV[1], ARGV[2])
    if not data then redis.call('srem', KEYS[3], ARGV[1]) end
    return data
"""
_PEEK = f"""{_READ}
    local found, total = {{}}, 0
    for _, id in ipairs(redis.call('lrange', KEYS[1], 0, ARGV[1] - 1)) do
        table.insert(found, id)
        table.insert(found, read(id, ARGV[3]) or '')
        total = total + redis.call('hstrlen', KEYS[2], id)
        if total >= tonumber(ARGV[2]) then break end
    end
    return found
"""
_TAKE = """
    for i = 1, #ARGV, 2 do
        redis.call('lrem', KEYS[1], 1, ARGV[i])
        if ARGV[i + 1] == 'pending' then
            redis.call('sadd', KEYS[3], ARGV[i])
        else
            redis.call('hdel', KEYS[2], ARGV[i])
        end
    end
"""
_ANSWER = """
    for i = 1, #ARGV, 4 do
        redis.call('srem', KEYS[3], ARGV[i])
        if redis.call('hdel', KEYS[2], ARGV[i]) == 1 then
            redis.call('del', ARGV[i + 1])
            redis.call('rpush', ARGV[i + 1], ARGV[i + 2])
            redis.call('expire', ARGV[i + 1], ARGV[i + 3])
        end
    end
"""
_UNDELAY = """
    for _ = 1, ARGV[1] do
        local id = redis.call('lpop', KEYS[3])
        if not id then break end
        redis.call('hset', KEYS[2], id, redis.call('hget', KEYS[4], id) or '')
        redis.call('hdel', KEYS[4], id)
        redis.call('rpush', KEYS[1], id)
    end
"""
_LEASE = """
    local holder = redis.call('get', KEYS[1])
    if holder and holder ~= ARGV[1] then return holder end
    redis.call('del', KEYS[1])
    if ARGV[2] ~= '0' then
        redis.call('set', KEYS[1], ARGV[1], 'EX', ARGV[2])
        redis.call('set', KEYS[2], 1, 'NX')
    end
    return ARGV[1]
"""


class Delivery(NamedTuple):
    tag: bytes  # Dramatiq's id for this one sending.
    data: bytes  # Empty if the message is missing.


class Outgoing(NamedTuple):
    tag: bytes
    reply: Reply
    result_for: dramatiq.Message[Any] | None


class DeliveryStatus(NamedTuple):
    has_request: bool  # Redis holds it, or its reply.
    has_relay: bool
    had_relay: bool  # Ever, which a mistyped project has not.


class _ProjectKeys:
    def __init__(self, broker: Broker, project_id: str) -> None:
        self._explained = broker.explained
        self._redis: Any = broker.connect()
        self._namespace = f"soda-state:{project_id}"
        self._list = f"{self._namespace}:{protocol.QUEUE_NAME}"
        self._messages = f"{self._list}.msgs"
        self._replies = f"{self._namespace}:reply.".encode()
        self._lease = f"{self._namespace}:relay"
        self._served = f"{self._namespace}:served"

    def close(self) -> None:
        self._redis.connection_pool.disconnect()


# A process's first enqueue asks Redis for a limit, under a lock of Dramatiq's. A child that was
# forked just then would wait for that lock for ever, so a fork waits for the first enqueue to end.
_has_enqueued = threading.Event()
_first_enqueue = threading.RLock()
os.register_at_fork(
    before=_first_enqueue.acquire,
    after_in_parent=_first_enqueue.release,
    after_in_child=_first_enqueue.release,
)


class QueueProducer(_ProjectKeys):
    def __init__(self, broker: Broker, project_id: str) -> None:
        super().__init__(broker, project_id)
        self._dramatiq = RedisBroker(  # type: ignore[no-untyped-call]
            client=self._redis, namespace=self._namespace, middleware=[], maintenance_chance=0
        )
        self._dramatiq.broker_id = "callers"  # Each id leaves a heartbeat behind.

    def send(self, request: AnyRequest) -> bytes:
        """Gives the tag under which a reply would come."""
        with self._explained():
            sent = self._enqueue(protocol.as_message(request))
        return str(sent.options["redis_message_id"]).encode()

    def receive(self, tag: bytes, timeout_seconds: float) -> Reply | None:
        with self._explained():
            # To Redis, a timeout that rounds to 0 means for ever.
            popped = self._redis.blpop([self._replies + tag], max(timeout_seconds, 0.01))
        return protocol.read_reply(popped[1]) if popped else None

    def status(self, tag: bytes) -> DeliveryStatus:
        with self._explained(), self._redis.pipeline(transaction=False) as steps:
            # In this order, since a message becomes a reply and never the other way round.
            steps.hexists(self._messages, tag).exists(self._replies + tag)
            is_stored, is_answered, *relay = (
                steps.exists(self._lease).exists(self._served).execute()
            )
        return DeliveryStatus(bool(is_stored or is_answered), *map(bool, relay))

    def has_relay(self) -> bool:
        with self._explained():
            return bool(self._redis.exists(self._lease))

    def is_stale(self) -> bool:
        return False

    def _enqueue(self, message: dramatiq.Message[None]) -> dramatiq.Message[Any]:
        if _has_enqueued.is_set():
            return self._dramatiq.enqueue(message)
        self._redis.ping()  # Connect first, so that a Redis that is down delays no fork.
        with _first_enqueue:
            sent = self._dramatiq.enqueue(message)
            _has_enqueued.set()
        return sent


class QueueConsumer(_ProjectKeys):
    """Safe across threads. Any step may be repeated, so a lost connection calls for no more."""

    def __init__(self, broker: Broker, project_id: str) -> None:
        super().__init__(broker, project_id)
        self._pending = f"{self._namespace}:__acks__.relay.{protocol.QUEUE_NAME}"
        self._keys = [self._list, self._messages, self._pending]
        scripts = (_PEEK, _TAKE, _ANSWER, _READ_PENDING, _UNDELAY, _LEASE)
        self._scripts = {script: self._redis.register_script(script) for script in scripts}
        # Dramatiq's default keys are bare hashes, which no ACL could confine to one project.
        self._results = ResultBackend(namespace=self._namespace, use_namespace_prefix_keys=True)

    def lease(self, name: str, seconds: int = LEASE_SECONDS) -> str:
        """Take or renew the right to serve the project, or with 0 give it up. Gives its holder."""
        holder: bytes = self._run(_LEASE, [self._lease, self._served], name, seconds)
        return holder.decode(errors="replace")

    def peek(self) -> list[Delivery]:
        found = self._run(_PEEK, self._keys, _BATCH_SIZE, _BATCH_BYTES, protocol.MAX_MESSAGE_BYTES)
        return list(map(Delivery, found[::2], found[1::2]))

    def wait(self, timeout_seconds: float) -> bool:
        """Whether there is something to peek at. The head is moved to where it already is."""
        with self._explained():
            head = self._redis.blmove(self._list, self._list, timeout_seconds, "LEFT", "LEFT")
        return head is not None

    def take(self, tags: Iterable[bytes], pending: set[bytes]) -> None:
        """Acknowledge messages, except that those in `pending` stay in Redis until answered."""
        parts = (part for tag in tags for part in (tag, "pending" if tag in pending else "done"))
        self._run(_TAKE, self._keys, *parts)

    def answer(self, replies: Sequence[Outgoing]) -> None:
        """Reply to pending messages and acknowledge them, in one step."""
        parts: list[object] = []
        for tag, reply, result_for in replies:
            if result_for is None:
                parts += tag, self._replies + tag, protocol.pack_reply(reply), _REPLY_SECONDS
            else:
                key = self._results.build_message_key(result_for)
                parts += tag, key, protocol.pack_reply(reply, as_result=True), _RESULT_SECONDS
        self._run(_ANSWER, self._keys, *parts)

    def pending(self) -> set[bytes]:
        with self._explained():
            return set(self._redis.smembers(self._pending))

    def read_pending(self, tag: bytes) -> Delivery | None:
        data = self._run(_READ_PENDING, self._keys, tag, protocol.MAX_MESSAGE_BYTES)
        return None if data is None else Delivery(tag, data)

    def collect_delayed(self) -> None:
        """Move messages from Dramatiq's delay queue to the main one, where they are rejected."""
        delayed = f"{self._list}.DQ"
        self._run(_UNDELAY, [self._list, self._messages, delayed, f"{delayed}.msgs"], _BATCH_SIZE)

    def _run(self, script: str, keys: list[str], *args: object) -> Any:
        with self._explained():
            return self._scripts[script](keys, args)
