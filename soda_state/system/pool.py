"""Connections shared between threads, and never carried across a fork.

SQLite keeps per-process records of the locks that it holds. A child that inherits them believes
it holds locks that it does not, even on connections that it opens itself, and can lose writes.
So a fork waits until no connection is in use, closes them all, and each side reopens its own.
"""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar


class Resource(Protocol):
    def is_stale(self) -> bool: ...

    def close(self) -> None: ...


T = TypeVar("T", bound=Resource)


class Pool(Generic[T]):
    """Lends each resource to one thread at a time: `with pool.borrow() as resource`.

    Pass `delays_fork=False` for resources that are held through long waits and that a child can
    safely ignore.
    """

    def __init__(self, create: Callable[[], T], *, delays_fork: bool = True) -> None:
        self._create = create
        self._delays_fork = delays_fork
        self._idle: list[T] = []
        self._closed = False
        _gate.watch(self)
        weakref.finalize(self, _close_all, self._idle)

    def borrow(self) -> "_Loan[T]":
        return _Loan(self)

    def close(self) -> None:
        self._closed = True
        _close_all(self._idle)


class _Loan(Generic[T]):
    """A class rather than a generator, for speed: every command takes one or two."""

    __slots__ = ("_pool", "_resource")

    def __init__(self, pool: Pool[T]) -> None:
        self._pool = pool

    def __enter__(self) -> T:
        pool = self._pool
        if pool._delays_fork:
            _gate.enter()
        try:
            while True:
                try:
                    self._resource = pool._idle.pop()
                except IndexError:
                    break
                if not self._resource.is_stale():
                    return self._resource
                self._resource.close()
            self._resource = pool._create()
        except BaseException:
            if pool._delays_fork:
                _gate.leave()
            raise
        return self._resource

    def __exit__(self, *_: object) -> None:
        pool = self._pool
        try:
            pool._idle.append(self._resource)
            if pool._closed:
                _close_all(pool._idle)
        finally:
            if pool._delays_fork:
                _gate.leave()


def _close_all(resources: list[T]) -> None:
    while True:
        try:
            resource = resources.pop()
        except IndexError:
            return
        resource.close()


class _ForkGate:
    """Counts loans by thread, so that a fork can wait for those of other threads."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # A signal handler may borrow too.
        self._changed = threading.Condition(self._lock)
        self._loans: dict[int, int] = {}
        self._forks = 0
        self._pools: weakref.WeakSet[Pool[Any]] = weakref.WeakSet()

    def watch(self, pool: Pool[Any]) -> None:
        with self._lock:
            self._pools.add(pool)

    def enter(self) -> None:
        thread = threading.get_ident()
        with self._lock:
            while self._forks and thread not in self._loans:
                self._changed.wait()
            self._loans[thread] = self._loans.get(thread, 0) + 1

    def leave(self) -> None:
        thread = threading.get_ident()
        with self._lock:
            if remaining := self._loans[thread] - 1:
                self._loans[thread] = remaining
                return
            del self._loans[thread]
            if self._forks:
                self._changed.notify_all()

    def before_fork(self) -> None:
        self._lock.acquire()
        self._forks += 1
        while self._loans.keys() - {threading.get_ident()}:
            self._changed.wait()
        for pool in self._pools:
            _close_all(pool._idle)

    def after_fork_in_parent(self) -> None:
        self._forks -= 1
        self._changed.notify_all()
        self._lock.release()

    def after_fork_in_child(self) -> None:
        self._forks = 0
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)


_gate = _ForkGate()
os.register_at_fork(
    before=_gate.before_fork,
    after_in_parent=_gate.after_fork_in_parent,
    after_in_child=_gate.after_fork_in_child,
)
