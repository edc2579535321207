"""An agent that can be killed at any moment, and whose successor picks up from its ledger."""

import itertools
import random
import warnings
from types import SimpleNamespace

from soda_state import Client
from tests.crashes.soak.episodes import EPISODES
from tests.crashes.soak.ledger import Ledger
from tests.support import TIMEOUT_SECONDS

PER_PROJECT = 4
SHARE_SENT_TWICE = 0.2
DEAD_LETTERED = "kills_writer"


class _Abandoned(Exception):
    """A command was dead-lettered, and the rest of its episode builds on it."""


class Episode:
    """A replay gets the same marks and results. Only an unanswered command is sent again."""

    def __init__(self, name, client, ledger, site, seed, first_step=0):
        self.client, self.site = client, site
        self._name, self._ledger, self._seed = name, ledger, seed
        self._marks = (f"{name}x{step}z" for step in itertools.count(first_step))
        self._random = random.Random(f"{seed} {name}")
        self.mark = next(self._marks)

    def strand(self, number):
        """A part of the episode that runs in a thread, and so needs marks of its own."""
        arguments = (self._name, self.client, self._ledger, self.site, self._seed)
        return Episode(*arguments, first_step=1000 * number)

    def call(self, command, store=None, *, expected=(), checkout=None, actor=None):
        """`store` is where the command puts `mark`, which is also its id."""
        receipt = self._send(command, store, expected, True, checkout, actor)
        if receipt.error and receipt.error.code not in expected:
            raise _Abandoned
        sent = self._ledger.entries[receipt.id].command  # By a predecessor, perhaps.
        return SimpleNamespace(**(receipt.result or {}), receipt=receipt, sent=sent)

    def see_through(self, command, actor, *expected):
        """For a command that fails if its caller is killed, and must then be sent anew."""
        while True:
            result = self.call(command, expected=["abandoned", *expected], actor=actor)
            if not result.receipt.error or result.receipt.error.code != "abandoned":
                return result

    def submit(self, command, store=None, *, expected=()):
        self._send(command, store, expected, self._random.random() < 0.3, None)

    def _send(self, command, store, expected, wait, checkout, actor=None):
        id, self.mark = self.mark, next(self._marks)
        is_sent_twice = self._random.random() < SHARE_SENT_TWICE and "abandoned" not in expected
        if id not in self._ledger.entries:
            self._ledger.begin(id, command, store, expected)
        entry = self._ledger.entries[id]
        if entry.receipt is None:
            client = Client.open(checkout, actor=self.client.actor) if checkout else self.client
            if is_sent_twice:
                client.send(entry.command, id=id, actor=actor, wait=False)
            receipt = client.send(
                entry.command, id=id, actor=actor, wait=wait, timeout=5 * TIMEOUT_SECONDS
            )
            assert receipt.seq or not receipt.error, receipt
            self._ledger.accept(id, receipt)
        return entry.receipt


def produce(site, number, seed, ledger_path, stop_file, step=PER_PROJECT):
    """Run its share of the episodes, which is one in `step`, then any until `stop_file` exists."""
    warnings.simplefilter("ignore")
    ledger, chance = Ledger(ledger_path), random.Random(f"{seed} {number}")
    share = EPISODES[number % step :: step]
    plays = itertools.chain(share, iter(lambda: chance.choice(EPISODES), None))
    with Client.open(site.repo, actor=f"producer-{number}") as client:
        for turn, play in enumerate(plays):
            name = f"p{number}e{turn}"
            if f"p{number}e{turn + 1}x0z" in ledger.entries:
                continue
            if turn >= len(share) and f"{name}x0z" not in ledger.entries and stop_file.exists():
                return
            try:
                play(Episode(name, client, ledger, site, seed))
            except _Abandoned:
                continue
