"""Random histories of commands, retries and crashes, each checked against a plain model."""

import itertools
import os
from types import SimpleNamespace as Record

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from soda_state import Client
from soda_state import commands as c
from tests.crashes.model import Model
from tests.crashes.writers import drain, dying_at, exit_status_of
from tests.support import project_of

pytestmark = pytest.mark.slow

ACTORS = st.sampled_from(["ann", "bob"])
WORDS = st.sampled_from(["one", "two words", "l'été", "a\nb"])
NUMBERS = st.integers(1, 4)
EXPIRED, LIVE = 1e-6, 3600


def maybe(strategy):
    return st.none() | strategy


def core_commands(model):
    run = st.sampled_from([*model.runs, "unknown"])
    return [
        st.builds(c.StartRun, WORDS),
        st.builds(c.PauseRun, maybe(run)),
        st.builds(c.ResumeRun, maybe(run)),
        st.builds(c.FinishRun, st.sampled_from(["done", "stuck", "aborted"]), maybe(run)),
        st.builds(c.DeleteRun, run),
        st.builds(c.BeginIteration, WORDS, maybe(run)),
        st.builds(c.FinishIteration, WORDS, maybe(NUMBERS)),
        st.builds(c.RecordOutput, st.just("executor"), WORDS, iteration_id=maybe(NUMBERS)),
        st.builds(c.AddInput, WORDS, st.sampled_from(["comment", "pause"]), maybe(run)),
        st.builds(c.TakeInputs, limit=maybe(NUMBERS)),
        st.builds(c.ConsumeInputs, st.lists(NUMBERS, min_size=1, max_size=2)),
        st.builds(c.AppendMemory, WORDS),
        st.builds(c.ReplaceMemory, WORDS, maybe(st.just("stale"))),
    ]


def task_commands(model):
    task = st.sampled_from([*model.tasks, "i-none"])
    return [
        st.builds(c.CreateTask, WORDS, priority=st.integers(1, 2), parent=maybe(task)),
        st.builds(c.CreateTask, WORDS, blocked_by=st.lists(task, max_size=1)),
        st.builds(c.CommentOnTask, task, WORDS),
        st.builds(c.ClaimTask, lease_seconds=st.sampled_from([LIVE, EXPIRED])),
        st.builds(c.ClaimTask, task, lease_seconds=st.sampled_from([LIVE, EXPIRED])),
        st.builds(c.ReleaseTask, task),
        st.builds(c.CloseTask, task, force=st.booleans()),
    ]


class Machine(RuleBasedStateMachine):
    """The model takes each command as it is accepted, so the queue must keep that order."""

    def __init__(self, folder, commands):
        super().__init__()
        folder.mkdir()
        self.client, self.project = Client.open(folder), project_of(folder)
        self.model, self.commands = Model(), commands
        self.sent = {}  # By id, for as long as the journal should know it.
        self.ids = map(str, itertools.count())
        self.last_seq = 0

    @initialize(data=st.data())
    def begin(self, data):
        self.send(data.draw(self.commands(self.model)[0]), "ann")

    @rule(data=st.data(), count=st.integers(1, 6))
    def submit(self, data, count):
        for _ in range(count):
            self.send(data.draw(st.one_of(self.commands(self.model))), data.draw(ACTORS))

    @precondition(lambda self: self.sent)
    @rule(data=st.data())
    def send_again(self, data):
        sent = self.sent[id := data.draw(st.sampled_from(list(self.sent)))]
        self.client.submit(sent.command, id=id, actor=sent.actor)

    @precondition(lambda self: self.sent)
    @rule(data=st.data())
    def reuse_an_id(self, data):
        sent = self.sent[id := data.draw(st.sampled_from(list(self.sent)))]
        assert self.client.send(sent.command, id=id, actor="eve").error.code == "id_conflict"

    @precondition(lambda self: self.sent)
    @rule(data=st.data())
    def retry(self, data):
        sent = self.sent[id := data.draw(st.sampled_from(list(self.sent)))]
        if isinstance(sent.command, c.CreateTask):
            return  # Its new id would be unknown to the model.
        receipt = self.client.send(c.RetryCommand(id))
        assert (receipt.status == "applied") == (sent.code is not None and not sent.is_retried)
        if receipt.status == "applied":
            sent.is_retried = True
            self.model.apply(sent.command, sent.actor)
            self.let_expire(sent.command)

    @rule(point=st.integers(0, 8))
    def crash(self, point):
        assert exit_status_of(drain, self.project, dying_at(point)) <= 0

    @rule()
    def prune(self):
        self.agrees()
        self.client.call(c.PruneJournal(older_than_days=0))
        self.sent, self.ids = {}, map(str, itertools.count())

    @rule()
    def agrees(self):
        assert self.client.call(c.WaitForQueue()).depth == 0
        seqs = []
        for id, sent in self.sent.items():
            receipt = self.client.call(c.ShowReceipt(id))
            assert (receipt.error and receipt.error.code) == sent.code, sent
            assert receipt.status == ("rejected" if sent.code else "applied")
            assert receipt.seq > self.last_seq or sent.is_checked
            seqs.append(receipt.seq)
            sent.is_checked = True
        assert seqs == sorted(seqs)
        self.last_seq = max(seqs, default=self.last_seq)
        assert self.actual() == self.expected()

    def teardown(self):
        with self.client:
            self.agrees()

    def send(self, command, actor):
        id, new_id = next(self.ids), None
        ticket = self.client.submit(command, id=id, actor=actor)
        if isinstance(command, c.StartRun | c.CreateTask) and ticket.receipt().error is None:
            new_id = ticket.result().id
        self.let_expire(command)
        code = self.model.apply(command, actor, new_id)
        self.sent[id] = Record(
            command=command, actor=actor, code=code, is_retried=False, is_checked=False
        )

    def let_expire(self, command):
        """A lease counts from when it is granted, so it is live for all that were sent before."""
        if getattr(command, "lease_seconds", None) == EXPIRED:
            self.client.call(c.WaitForQueue())

    def actual(self):
        ask = self.client.call
        runs = ask(c.ListRuns()).runs[::-1]
        iterations = [one for run in runs for one in ask(c.ListIterations(run.id)).iterations]
        tasks = [ask(c.ShowTask(task.id)) for task in ask(c.ListTasks()).tasks]
        return [
            [(run.id, run.status) for run in runs],
            {i.id: Record(run=i.run_id, number=i.number, outcome=i.outcome) for i in iterations},
            {
                one.id: Record(iteration=one.iteration_id, of=one.summary)
                for one in ask(c.ListOutputs()).outputs
            },
            {
                one.id: Record(run=one.run_id, content=one.content, taker=one.consumed_by)
                for one in ask(c.ListInputs()).inputs
            },
            ask(c.ReadMemory()).text,
            {t.id: (t.status, t.claimed_by, [one.text for one in t.comments]) for t in tasks},
        ]

    def expected(self):
        model = self.model
        tasks = {
            id: (task.status, task.holder if task.is_live else None, task.comments)
            for id, task in model.tasks.items()
        }
        runs = list(model.runs.items())
        return [runs, model.iterations, model.outputs, model.inputs, model.memory, tasks]


@pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")
@pytest.mark.parametrize("commands", [core_commands, task_commands])
def test_any_history_ends_as_the_model_says(commands, tmp_path, monkeypatch):
    monkeypatch.setenv("SODA_TRACKER", "sudocode")
    folders = (tmp_path / str(number) for number in itertools.count())
    run_state_machine_as_test(
        lambda: Machine(next(folders), commands),
        settings=settings(
            max_examples=int(os.environ.get("SODA_MODEL_EXAMPLES", 4)),
            stateful_step_count=30,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
