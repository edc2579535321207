"""The vocabulary: every command, query and result, defined once. Nothing here does I/O."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from soda_state.commands.attempt_results import *
    from soda_state.commands.attempts import *
    from soda_state.commands.attention import *
    from soda_state.commands.base import Command as Command
    from soda_state.commands.base import Query as Query
    from soda_state.commands.base import Result as Result
    from soda_state.commands.embedded import *
    from soda_state.commands.forges import *
    from soda_state.commands.git import *
    from soda_state.commands.inputs import *
    from soda_state.commands.journal import *
    from soda_state.commands.limits import *
    from soda_state.commands.memory import *
    from soda_state.commands.messages import *
    from soda_state.commands.mirrors import *
    from soda_state.commands.outputs import *
    from soda_state.commands.plans import *
    from soda_state.commands.publishing import *
    from soda_state.commands.report import *
    from soda_state.commands.runs import *
    from soda_state.commands.search import *
    from soda_state.commands.settings import *
    from soda_state.commands.snapshot import *
    from soda_state.commands.specs import *
    from soda_state.commands.status import *
    from soda_state.commands.supervision import *
    from soda_state.commands.task_results import *
    from soda_state.commands.tasks import *
    from soda_state.commands.upkeep import *
    from soda_state.contrib.langgraph.commands import *

    __all__: list[str]
else:

    def __getattr__(name: str) -> Any:
        """The first use of a public name loads them all."""
        if name == "__all__" or name[:1].isupper():
            public = _public_classes()
            globals().update(public, __all__=sorted(public))
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]


def _public_classes() -> dict[str, type]:
    """Every command, query and result, except the commands that only our own code sends."""
    from soda_state.commands.base import Request, Result
    from soda_state.commands.subjects import SUBJECTS

    modules = (*SUBJECTS, "commands.attempt_results", "commands.task_results")
    return {
        name: value
        for module in modules
        for name, value in vars(import_module(f"soda_state.{module}")).items()
        if isinstance(value, type)
        and issubclass(value, Request | Result)
        and not (name.startswith("_") or getattr(value, "internal", False))
    }
