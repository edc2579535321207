"""What commands mean, in plain Python: a method for each kind, which acts or refuses."""

from dataclasses import dataclass, field
from types import SimpleNamespace as Record

_NEXT_STATUSES = {
    "running": {"paused", "done", "stuck", "aborted"},
    "paused": {"running", "done", "stuck", "aborted"},
    "stuck": {"running", "done", "aborted"},
}


class Refusal(Exception):
    """Its argument is the error's code."""


def require(condition, code):
    if not condition:
        raise Refusal(code)


@dataclass
class Model:
    """Runs and tasks have random ids, so `apply` is told the one that a command gave."""

    runs: dict = field(default_factory=dict)  # Each one's status.
    asked_to_pause: set = field(default_factory=set)
    iterations: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    inputs: dict = field(default_factory=dict)
    last_ids: dict = field(default_factory=dict)
    memory: str = ""
    tasks: dict = field(default_factory=dict)

    def apply(self, command, actor, new_id=None):
        """Gives the code that it is rejected with, or None."""
        self.actor, self.new_id = actor, new_id
        try:
            getattr(self, command.kind.replace(".", "_"))(command)
        except Refusal as refusal:
            return refusal.args[0]
        return None

    def add(self, table, **fields):
        number = self.last_ids[table] = self.last_ids.get(table, 0) + 1
        getattr(self, table)[number] = Record(**fields)

    # Runs

    def current_run(self):
        newest = next(reversed(self.runs), None)
        return newest if self.runs.get(newest) in _NEXT_STATUSES else None

    def find_run(self, run_id):
        require(run_id or self.current_run(), "no_current_run")
        require(run_id is None or run_id in self.runs, "not_found")
        return run_id or self.current_run()

    def move_run(self, run_id, status):
        run_id = self.find_run(run_id)
        lifts = status == self.runs[run_id] == "running" and run_id in self.asked_to_pause
        require(lifts or status in _NEXT_STATUSES.get(self.runs[run_id], ()), "wrong_status")
        self.runs[run_id] = status
        if status == "running":
            self.asked_to_pause.discard(run_id)

    def run_start(self, command):
        self.runs[self.new_id] = "running"
        for held in self.pending(None):
            held.run = self.new_id

    def run_pause(self, command):
        self.move_run(command.run_id, "paused")

    def run_resume(self, command):
        self.move_run(command.run_id, "running")

    def run_finish(self, command):
        self.move_run(command.run_id, command.status)

    def run_delete(self, command):
        del self.runs[self.find_run(command.run_id)]
        self.asked_to_pause.discard(command.run_id)
        gone = {number for number, one in self.iterations.items() if one.run == command.run_id}
        self.iterations = {n: one for n, one in self.iterations.items() if n not in gone}
        self.outputs = {n: one for n, one in self.outputs.items() if one.iteration not in gone}
        self.inputs = {n: one for n, one in self.inputs.items() if one.run != command.run_id}

    # Iterations and outputs

    def iterations_of(self, run_id):
        return [number for number, one in self.iterations.items() if one.run == run_id]

    def find_iteration(self, iteration_id):
        require(iteration_id is None or iteration_id in self.iterations, "not_found")
        return iteration_id or max(self.iterations_of(self.current_run()), default=None)

    def iteration_begin(self, command):
        run_id = self.find_run(command.run_id)
        require(self.runs[run_id] == "running", "wrong_status")
        self.add("iterations", run=run_id, number=len(self.iterations_of(run_id)) + 1, outcome=None)

    def iteration_finish(self, command):
        iteration = self.iterations.get(self.find_iteration(command.iteration_id))
        require(iteration, "no_current_iteration")
        require(iteration.outcome is None, "wrong_status")
        iteration.outcome = command.outcome

    def output_record(self, command):
        self.add("outputs", iteration=self.find_iteration(command.iteration_id), of=command.summary)

    # Input

    def pending(self, run_id):
        return [one for one in self.inputs.values() if one.run == run_id and not one.taker]

    def input_add(self, command):
        run_id = self.find_run(command.run_id) if command.run_id else self.current_run()
        require(run_id is None or self.runs[run_id] in _NEXT_STATUSES, "wrong_status")
        require(run_id or command.type == "comment", "no_current_run")
        if command.type == "pause":
            self.asked_to_pause.add(run_id)
        self.add("inputs", run=run_id, content=command.content, taker=None)

    def input_take(self, command):
        for one in self.pending(self.current_run())[: command.limit]:
            one.taker = self.actor

    def input_consume(self, command):
        require(set(command.input_ids) <= set(self.inputs), "not_found")
        for number in command.input_ids:
            self.inputs[number].taker = self.inputs[number].taker or self.actor

    # Memory

    def memory_append(self, command):
        self.memory += "\n" * (self.memory[-1:] not in ("", "\n")) + command.text + "\n"

    def memory_replace(self, command):
        require(command.if_version is None, "stale_version")
        self.memory = command.text

    # Tasks. `holder` has the claim, live or not; `ousted` are those who lost theirs to another.

    def find_task(self, task_id):
        require(task_id in self.tasks, "not_found")
        return self.tasks[task_id]

    def has_open_children(self, task_id):
        return any(t.parent == task_id and t.status != "closed" for t in self.tasks.values())

    def can_start(self, task_id):
        task = self.tasks[task_id]
        is_waiting = any(self.tasks[other].status != "closed" for other in task.blockers)
        return task.status != "closed" and not is_waiting and not self.has_open_children(task_id)

    def holds(self, task):
        return task.is_live and task.holder == self.actor

    def check_claim(self, task):
        if not self.holds(task):
            require(self.actor not in (task.holder, *task.ousted), "lease_expired")
            require(not task.is_live, "conflict")

    def end_claim(self, task, status):
        task.ousted = (task.ousted | {task.holder}) - {self.actor, None}
        task.status, task.holder, task.is_live = status, None, False

    def task_create(self, command):
        for other in filter(None, (command.parent, *command.blocked_by)):
            self.find_task(other)
        self.tasks[self.new_id] = Record(
            status="open",
            priority=command.priority,
            parent=command.parent,
            blockers=command.blocked_by,
            comments=[],
            holder=None,
            is_live=False,
            ousted=set(),
        )

    def task_comment(self, command):
        self.find_task(command.task_id).comments.append(command.text)

    def task_claim(self, command):
        if (task_id := command.task_id or self.most_urgent()) is None:
            return
        task = self.find_task(task_id)
        if not self.holds(task):
            require(not task.is_live, "conflict")
            require(self.can_start(task_id), "wrong_status")
            self.end_claim(task, "in_progress")
        task.holder, task.is_live = self.actor, command.lease_seconds > 1

    def most_urgent(self):
        in_order = sorted(self.tasks, key=lambda id: self.tasks[id].priority)
        held = [id for id in in_order if self.holds(self.tasks[id])]
        ready = [id for id in in_order if self.can_start(id) and not self.tasks[id].is_live]
        return next(iter(held + ready), None)

    def task_release(self, command):
        task = self.find_task(command.task_id)
        if task.holder != self.actor:
            self.check_claim(task)
        self.end_claim(task, "open" if task.holder else task.status)

    def task_close(self, command):
        task = self.find_task(command.task_id)
        if not command.force:
            self.check_claim(task)
        if task.status != "closed":
            require(not self.has_open_children(command.task_id), "wrong_status")
            self.end_claim(task, "closed")
