"""A project's Dramatiq queue in Redis, from the caller's end and from the relay's.

Callers enqueue with Dramatiq's own broker. Its consumer, though, takes a message off the list
before it is safe elsewhere, and puts a dead worker's back at the far end, in no order. So the
relay reads the head of the list in place, and takes messages only once they are in `queue.db`.
The list is then the one record of order, and neither end needs to number or remember anything.

The keys are Dramatiq's, as `dramatiq/brokers/redis/dispatch.lua` lays them out.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dramatiq.brokers.redis import RedisBroker

from soda_state.relay import protocol
from soda_state.relay.protocol import AnyErrand, Reply
from soda_state.relay.redis import Broker

LEASE_SECONDS = 6
_REPLY_SECONDS = 60
_BATCH_SIZE = 256
_BATCH_BYTES = 4 * 1024 * 1024

# A Redis that is full lets a script go on only if its first write frees memory, as all these do.
_PEEK = """
    local found, total = {}, 0
    for _, id in ipairs(redis.call('lrange', KEYS[1], 0, ARGV[1] - 1)) do
        local size = redis.call('hstrlen', KEYS[2], id)
        local is_sound = size > 0 and size <= tonumber(ARGV[3])
        table.insert(found, id)
        table.insert(found, is_sound and redis.call('hget', KEYS[2], id) or '')
        total = total + size
        if total >= tonumber(ARGV[2]) then break end
    end
    return found
"""
_TAKE = """
    for i = 1, #ARGV, 2 do
        redis.call('lrem', KEYS[1], 1, ARGV[i])
        if ARGV[i + 1] == 'hold' then
            redis.call('sadd', KEYS[3], ARGV[i])
        else
            redis.call('hdel', KEYS[2], ARGV[i])
        end
    end
"""
_ANSWER = """
    for i = 3, #ARGV, 2 do
        redis.call('srem', KEYS[3], ARGV[i])
        if redis.call('hdel', KEYS[2], ARGV[i]) == 1 then
            redis.call('rpush', ARGV[1] .. ARGV[i], ARGV[i + 1])
            redis.call('expire', ARGV[1] .. ARGV[i], ARGV[2])
        end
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
    data: bytes  # Empty if the message is missing or too large.


class Sighting(NamedTuple):
    has_errand: bool  # Redis holds it, or its reply.
    has_relay: bool
    had_relay: bool  # Ever, which a mistyped project has not.


class _Channel:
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


class _Producer(RedisBroker):
    # Only fetching needs this. Measuring it costs a round trip, under a lock that a fork can copy.
    _max_unpack_size_val = 999  # type: ignore[assignment]


class CallerEnd(_Channel):
    def __init__(self, broker: Broker, project_id: str) -> None:
        super().__init__(broker, project_id)
        self._producer = _Producer(  # type: ignore[no-untyped-call]
            client=self._redis, namespace=self._namespace, middleware=[], maintenance_chance=0
        )
        self._producer.broker_id = "callers"  # Each id leaves a heartbeat behind.

    def send(self, errand: AnyErrand) -> bytes:
        """Gives the tag under which a reply would come."""
        with self._explained():
            sent = self._producer.enqueue(protocol.as_message(errand))
        return str(sent.options["redis_message_id"]).encode()

    def receive(self, tag: bytes, timeout_seconds: float) -> Reply | None:
        with self._explained():
            # To Redis, a timeout that rounds to 0 means for ever.
            popped = self._redis.blpop([self._replies + tag], max(timeout_seconds, 0.01))
        return protocol.read_reply(popped[1]) if popped else None

    def look(self, tag: bytes) -> Sighting:
        with self._explained(), self._redis.pipeline(transaction=False) as steps:
            # In this order, since a message becomes a reply and never the other way round.
            steps.hexists(self._messages, tag).exists(self._replies + tag)
            is_held, is_answered, *relay = steps.exists(self._lease).exists(self._served).execute()
        return Sighting(bool(is_held or is_answered), *map(bool, relay))

    def has_relay(self) -> bool:
        with self._explained():
            return bool(self._redis.exists(self._lease))

    def is_stale(self) -> bool:
        return False


class RelayEnd(_Channel):
    """Safe across threads. Any step may be repeated, so a lost connection calls for no more."""

    def __init__(self, broker: Broker, project_id: str) -> None:
        super().__init__(broker, project_id)
        self._held = f"{self._namespace}:__acks__.relay.{protocol.QUEUE_NAME}"
        self._keys = [self._list, self._messages, self._held]
        self._scripts = {s: self._redis.register_script(s) for s in (_PEEK, _TAKE, _ANSWER, _LEASE)}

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

    def take(self, tags: Iterable[bytes], held: set[bytes]) -> None:
        """Acknowledge messages, except that those in `held` stay on record until answered."""
        fates = (part for tag in tags for part in (tag, "hold" if tag in held else "done"))
        self._run(_TAKE, self._keys, *fates)

    def answer(self, replies: Sequence[tuple[bytes, Reply]]) -> None:
        """Reply to held messages and acknowledge them, in one step."""
        parts = (part for tag, reply in replies for part in (tag, protocol.pack_reply(reply)))
        self._run(_ANSWER, self._keys, self._replies, _REPLY_SECONDS, *parts)

    def held(self) -> set[bytes]:
        with self._explained():
            return set(self._redis.smembers(self._held))

    def read_held(self, tag: bytes) -> Delivery | None:
        with self._explained():
            if self._redis.hstrlen(self._messages, tag) > protocol.MAX_MESSAGE_BYTES:
                return Delivery(tag, b"")
            if (data := self._redis.hget(self._messages, tag)) is not None:
                return Delivery(tag, data)
            self._redis.srem(self._held, tag)
        return None

    def _run(self, script: str, keys: list[str], *args: object) -> Any:
        with self._explained():
            return self._scripts[script](keys, args)
