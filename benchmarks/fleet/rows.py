"""The suite's rows: how much work each does, beside whom, and its target."""

from collections.abc import Callable, Iterator

from benchmarks.fleet import costs, git_work, workloads
from benchmarks.fleet.git_work import GIT
from benchmarks.fleet.idle import idle
from benchmarks.fleet.trials import FLOCK, HUEY, NEW, OLD, Figures, Trials
from benchmarks.harness import Row


def mixed(trials: Trials) -> Iterator[Row]:
    found = trials.in_turns(workloads.mixed, [NEW, OLD, FLOCK, HUEY], trials.size(200, 20))
    yield _rates("A backlog of outputs, appends, comments and inputs", found, "rate", OLD, 20)


def agents(trials: Trials) -> Iterator[Row]:
    for count, loops, target in ((8, 16, 3), (32, 8, 6)):
        systems = [NEW, OLD, FLOCK, HUEY]
        found = trials.in_turns(workloads.agents, systems, count, trials.size(loops, 1))
        measure = f"{count} agents that claim, comment, record, append and close"
        row = _rates(measure, found, "rate", OLD, target)
        is_ahead = found[NEW]["rate"] > max(found[FLOCK]["rate"], found[HUEY]["rate"])
        yield row._replace(target=f"{row.target}, and ahead of both", met=row.met and is_ahead)


def write(trials: Trials) -> Iterator[Row]:
    for tasks in (700, trials.size(7000, 1400)):
        found = trials.in_turns(costs.task_write, [NEW, OLD], tasks, trials.size(21, 5), rounds=1)
        ours, bare = found[NEW]["write"], found[NEW]["bare"]
        peers = f"a bare rewrite {_ms(bare)}; 0.1 {_ms(found[OLD]['write'])}"
        yield _within(f"One task write at {tasks:,} tasks", ours, bare, peers, 1.5)


def hooks(trials: Trials) -> Iterator[Row]:
    duration = trials.size(5, 1)
    without, ours, old = (
        trials.once(git_work.bystander, system, duration, has_hooks)
        for system, has_hooks in ((NEW, False), (NEW, True), (OLD, True))
    )
    measure = f"`output.record` while four agents run {duration} s hooks, 99th percentile"
    peers = f"with no hooks {_ms(without['p99'])}; 0.1 {_ms(old['p99'])}"
    yield _within(measure, ours["p99"], without["p99"], peers, 3)
    peers = f"with no hooks {_ms(without['longest'])}; 0.1 {_ms(old['longest'])}"
    yield Row("The longest of those waits", _ms(ours["longest"]), peers)


def branches(trials: Trials) -> Iterator[Row]:
    found = trials.in_turns(git_work.branches, [NEW, OLD, GIT], trials.size(100, 20))
    yield _rates("A backlog of new branches", found, "rate", GIT, 1)


def growth(trials: Trials) -> Iterator[Row]:
    many = trials.size(2000, 200)
    small, large = (trials.once(costs.comment, NEW, n, 11)["seconds"] for n in (20, many))
    yield _within(f"A comment at {many:,} comments", large, small, f"at 20: {_ms(small)}", 3)
    small, large = (
        trials.in_turns(costs.append, [NEW], size, trials.size(500, 50))[NEW]["seconds"]
        for size in (50_000, 5_000_000)
    )
    yield _within("A batched append at 5 MB", large, small, f"at 50 KB: {_ms(small)}", 3)


def cli(trials: Trials) -> Iterator[Row]:
    found = trials.in_turns(costs.command_line, [NEW, OLD], 3)
    for name, target in (("task show", 1.5), ("task list", 3), ("snapshot", 1.5)):
        ours, old = found[NEW][name], found[OLD][name]
        cells = _ms(ours), f"0.1 {_ms(old)}", f"{old / ours:.1f}× 0.1", f"{target}×"
        yield Row(f"`soda-state {name}`, 700 tasks", *cells, old / ours >= target)


def writer(trials: Trials) -> Iterator[Row]:
    sizes = trials.size(10_000, 3000), trials.size(1000, 300)
    found = trials.in_turns(costs.one_kind, [NEW, OLD], *sizes)
    for name in found[NEW]:
        yield _rates(f"Outputs alone: {name}", found, name, OLD, 1)


def idle_projects(trials: Trials) -> Iterator[Row]:
    def cell(found: Figures) -> str:
        return "{percent:.2f}% of a core, {threads} threads, {inotify} inotify".format(**found)

    count = trials.size(200, 20)
    ours = trials.once(idle, NEW, count, trials.size(60, 3))  # Retention is checked once a minute.
    old = trials.once(idle, OLD, count, trials.size(5, 3))
    yield Row(
        f"{count} idle projects on one worker",
        cell(ours),
        f"0.1 {cell(old)}",
        target="1%, 128 inotify",
        met=ours["percent"] <= 1 and ours["inotify"] <= 128,
    )


GROUPS: dict[str, Callable[[Trials], Iterator[Row]]] = {
    "mixed": mixed,
    "agents": agents,
    "write": write,
    "hooks": hooks,
    "branches": branches,
    "growth": growth,
    "cli": cli,
    "writer": writer,
    "idle": idle_projects,
}


def _rates(measure: str, found: dict[str, Figures], figure: str, base: str, target: int) -> Row:
    rates = {system: figures[figure] for system, figures in found.items()}
    ours = rates.pop(NEW)
    peers = "; ".join(f"{system} {rate:,.0f}/s" for system, rate in rates.items())
    ratio = ours / rates[base]
    return Row(
        measure, f"{ours:,.0f}/s", peers, f"{ratio:.2f}× {base}", f"{target}×", ratio >= target
    )


def _within(measure: str, ours: float, base: float, peers: str, target: float) -> Row:
    ratio = ours / base
    return Row(measure, _ms(ours), peers, f"{ratio:.2f}× the time", f"{target}×", ratio <= target)


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 0}f} ms"
