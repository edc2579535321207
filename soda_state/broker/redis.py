"""The Redis server that `SODA_BROKER_URL` names. Its password gets no further than this module."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import redis
from redis.connection import parse_url

from soda_state.errors import Busy, Failed, Rejected, SodaError

URL_VARIABLE = "SODA_BROKER_URL"
_OPTIONS = {
    "protocol": 2,
    "socket_connect_timeout": 5,
    "socket_timeout": 10,  # Longer than any of our blocking reads.
}
_DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


class Broker:
    """Its `str` is safe to show."""

    def __init__(self, url: str) -> None:
        self._url = url = url.strip()
        try:
            parts = parse_url(url)  # type: ignore[no-untyped-call]
            self.connect().connection_pool.make_connection()  # Tries the options; sends nothing.
        except (ValueError, TypeError, redis.RedisError):
            parts = {}
        # With no host, redis-py would try localhost. A second @ means that a password has spilled
        # into the host or path, and would be sent to the wrong server and quoted in errors.
        if not {"host", "path"} & parts.keys() or "@" in "".join(urlsplit(url)[2:]):
            raise Rejected(
                "invalid",
                f"{URL_VARIABLE} must look like redis://:PASSWORD@HOST:PORT/0 (or rediss://, or "
                "unix://), with only options that redis-py knows. Percent-encode any of "
                "/ ? # @ [ ] % in the password.",
            )
        self._password: str | None = parts.get("password")
        self._place: str = parts.get("path") or f"{parts['host']}:{parts.get('port', 6379)}"

    @classmethod
    def from_environment(cls) -> "Broker":
        if url := os.environ.get(URL_VARIABLE):
            return cls(url)
        raise Rejected("invalid", f"Set {URL_VARIABLE}, as in redis://:PASSWORD@HOST:6379/0.")

    def __str__(self) -> str:
        return self._place

    def connect(self) -> redis.Redis:
        """A client that connects on first use, and never repeats a command by itself."""
        return redis.Redis(connection_pool=redis.ConnectionPool.from_url(self._url, **_OPTIONS))

    def weak_settings(self) -> dict[str, str] | None:
        """The settings that Redis would need to keep all it accepts. None if it does not tell."""
        client = self.connect()
        try:
            with self.explained(), suppress(redis.ResponseError):
                found = client.config_get(*_DURABLE)
                return {k: v for k, v in _DURABLE.items() if found.get(k, v) != v}
            return None
        finally:
            client.connection_pool.disconnect()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn redis-py's errors into ours. `Busy` means that trying again may help."""
        try:
            yield
        except redis.RedisError as error:
            raise self._explain(error) from None

    def _explain(self, error: redis.RedisError) -> SodaError:
        if isinstance(error, redis.AuthenticationError | redis.exceptions.NoPermissionError):
            return Failed(
                "broker_refused",
                f"Redis at {self} refused us. Check the user and password in {URL_VARIABLE}, and "
                "that the user may use this project's keys.",
            )
        if isinstance(error, redis.exceptions.OutOfMemoryError):
            return Failed(
                "backlog_full",
                f"Redis at {self} is full. Start `soda-state relay`, or raise maxmemory.",
            )
        # A server that does not know a command quotes it back, and that may be AUTH.
        reason = str(error).partition("with args beginning")[0].rstrip(",. ")
        if self._password:
            reason = reason.replace(self._password, "***")
        kind = Busy if isinstance(error, redis.ConnectionError | redis.TimeoutError) else Failed
        return kind(
            "broker_unavailable",
            f"Redis at {self} cannot be used: {reason:.300}. Check {URL_VARIABLE} and the server.",
        )
