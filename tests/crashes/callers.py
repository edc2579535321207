"""Leaving a command in the queue as its waiting caller would, with its preparation done."""

from typing import NamedTuple

from soda_state import Client
from soda_state.client.local import LocalTransport
from soda_state.client.transport import still_queued
from soda_state.commands.base import Command
from soda_state.commands.receipt import Receipt
from tests.support import project_of


class Prepared(NamedTuple):
    command: Command

    @property
    def kind(self):
        return self.command.kind

    def submit(self, repo, actor):
        with Client(_QueuesOneKind(project_of(repo), repo, self.kind), actor) as client:
            return client.send(self.command)


class _QueuesOneKind(LocalTransport):
    def __init__(self, project, checkout, kind):
        super().__init__(project, checkout)
        self._kind = kind

    def call_prepared(self, envelope, timeout_seconds):
        if envelope.kind != self._kind:
            return super().call_prepared(envelope, timeout_seconds)
        self.submit(envelope, is_new=True)
        return Receipt.of_error(still_queued(envelope.id, ""), envelope.id, envelope.kind)
