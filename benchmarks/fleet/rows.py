"""The suite's rows: how much work each does, beside whom, and its target."""

from collections.abc import Callable, Iterator

from benchmarks.fleet import costs, git_work, workloads
from benchmarks.fleet.git_work import GIT
from benchmarks.fleet.idle import idle
from benchmarks.fleet.trials import FLOCK, HUEY, NEW, OLD, Figures, Trials
from benchmarks.harness import Row


def mixed(trials: Trials) -> Iterator[Row]:
    cycles = trials.size(200, 20)
    found = trials.in_turns(workloads.mixed, [*trials.releases, FLOCK, HUEY], cycles)
    yield _rates("A backlog of outputs, appends, comments and inputs", found, "rate", FLOCK, 1)
    ours, alone = found[NEW]["rate"], found[NEW]["outputs alone"]
    cells = f"{ours:,.0f}/s", f"outputs alone {alone:,.0f}/s", f"{alone / ours:.2f}× the time"
    yield Row("That backlog, beside as many outputs", *cells, "2×", alone / ours <= 2)


def agents(trials: Trials) -> Iterator[Row]:
    for count, loops in ((8, 16), (32, 8)):
        systems = [*trials.releases, FLOCK, HUEY]
        found = trials.in_turns(workloads.agents, systems, count, trials.size(loops, 1))
        measure = f"{count} agents that claim, comment, record, append and close"
        best_peer = max(FLOCK, HUEY, key=lambda system: found[system]["rate"])
        yield _rates(measure, found, "rate", best_peer, 1)
        if OLD in found:
            yield _rates(measure, {name: found[name] for name in trials.releases}, "rate", OLD, 3)


def write(trials: Trials) -> Iterator[Row]:
    many, rounds = trials.size(7000, 1400), trials.size(301, 51)
    small, large = (trials.once(costs.task_write, NEW, tasks, rounds) for tasks in (700, many))
    for tasks, found in ((700, small), (many, large)):
        ours, bare = found["write"], found["bare"]
        peer = f"a bare rewrite of the file {_ms(bare)}"
        yield _within(f"One task write at {tasks:,} tasks", ours, bare, peer, 1)
    measure, peer = f"One task write at {many:,} tasks", f"at 700: {_ms(small['write'])}"
    yield _within(measure, large["write"], small["write"], peer, 1.5)
    cells = _ms(large["longest"]), f"at 700: {_ms(small['longest'])}"
    yield Row("The longest of those writes, which waits for an export", *cells)


def hooks(trials: Trials) -> Iterator[Row]:
    duration = trials.size(5, 1)
    without, ours = (trials.once(git_work.bystander, NEW, duration, has) for has in (False, True))
    measure = f"`output.record` while four agents run {duration} s hooks, 99th percentile"
    yield _within(measure, ours["p99"], without["p99"], f"with no hooks {_ms(without['p99'])}", 3)
    peer = f"with no hooks {_ms(without['longest'])}"
    yield Row("The longest of those waits", _ms(ours["longest"]), peer)


def branches(trials: Trials) -> Iterator[Row]:
    found = trials.in_turns(git_work.branches, [NEW, GIT], trials.size(100, 20))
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
    found = trials.in_turns(costs.command_line, trials.releases, trials.size(5, 1))
    floor = found[NEW].pop(costs.FLOOR)
    for name, ours in found[NEW].items():
        measure = f"`soda-state {name}`, 700 tasks"
        yield Row(
            measure, _ms(ours), f"{costs.FLOOR} {_ms(floor)}", f"{ours / floor:.1f}× the time"
        )
        if OLD in found:
            old, target = found[OLD][name], 1 if name in ("task list", "snapshot") else 1.5
            cells = _ms(ours), f"{OLD} {_ms(old)}", f"{old / ours:.2f}× {OLD}", f"{target}×"
            yield Row(measure, *cells, old / ours >= target)


def writer(trials: Trials) -> Iterator[Row]:
    """The `writer` suite has these measures beside their peers, so these need a baseline."""
    if OLD in trials.releases:
        sizes = trials.size(10_000, 3000), trials.size(1000, 300)
        found = trials.in_turns(costs.one_kind, trials.releases, *sizes)
        for name in found[NEW]:
            yield _rates(f"Outputs alone: {name}", found, name, OLD, 1)


def idle_projects(trials: Trials) -> Iterator[Row]:
    count = trials.size(200, 20)
    ours = trials.once(idle, NEW, count, trials.size(60, 3))  # Retention is checked once a minute.
    yield Row(
        f"{count} idle projects on one worker",
        "{percent:.2f}% of a core, {threads} threads, {inotify} inotify".format(**ours),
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
