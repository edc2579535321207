"""What the crash test prepares before it crashes a command. Every module here is collected.

A module's `SCENARIOS` maps "noun.verb", or "noun.verb:variant", to `function(soda, repo)`, which
prepares the world and gives a command that will be applied, or a list of them to queue together.
A command that cannot go on without its caller is wrapped in `callers.Prepared`.
A name that ends in ":trace" runs with Trace as its tracker; all others with the embedded one.
"""

import os
import pkgutil
from importlib import import_module

from soda_state.commands.base import KINDS, Command
from soda_state.core.registry import handler_of

COMMANDS = sorted(
    kind
    for kind, request in KINDS.items()
    if issubclass(request, Command) and request.__module__.startswith("soda_state.")
)
# Each takes more of the writer's steps than others with its effect, so it is selected first.
_PREFERRED = {
    "git.branch:backlog",
    "git.commit",
    "journal.prune:behind-a-command",
    "memory.append:among-others",
    "run.start",
    "task.close",
    "task.create:trace",
    "thread.clear",
    "thread.save:rivals",
    "tracker.sync",
}


def collect():
    modules = (
        import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    )
    return {name: prepare for module in modules for name, prepare in module.SCENARIOS.items()}


def selected():
    """Like `collect`, but one scenario for each kind of effect, unless SODA_ALL_CRASHES=1."""
    scenarios = collect()
    if os.environ.get("SODA_ALL_CRASHES") == "1":
        return scenarios
    chosen = {}
    for name in sorted(scenarios, key=lambda name: (name not in _PREFERRED, name)):
        chosen.setdefault(_kind_of_effect(name), name)
    return {name: scenarios[name] for name in chosen.values()}


def _kind_of_effect(name):
    if name.endswith(":trace"):
        return "trace"
    handler = handler_of(KINDS[name.partition(":")[0]])
    return handler.effect, handler.alone
