"""The vocabulary: every command, query and result, defined once. Nothing here does I/O."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from soda_state.commands.attempts import *
    from soda_state.commands.base import Command as Command
    from soda_state.commands.base import Query as Query
    from soda_state.commands.embedded import *
    from soda_state.commands.git import *
    from soda_state.commands.inputs import *
    from soda_state.commands.journal import *
    from soda_state.commands.memory import *
    from soda_state.commands.messages import *
    from soda_state.commands.outputs import *
    from soda_state.commands.plans import *
    from soda_state.commands.report import *
    from soda_state.commands.runs import *
    from soda_state.commands.search import *
    from soda_state.commands.settings import *
    from soda_state.commands.snapshot import *
    from soda_state.commands.specs import *
    from soda_state.commands.status import *
    from soda_state.commands.supervision import *
    from soda_state.commands.tasks import *
    from soda_state.commands.upkeep import *
    from soda_state.contrib.langgraph.commands import *

    __all__: list[str]
else:

    def __getattr__(name: str) -> Any:
        """The first use of a public name loads them all."""
        if name == "__all__" or name[:1].isupper():
            base = import_module(f"{__name__}.base")
            public = {"Command": base.Command, "Query": base.Query}
            for subject in base.SUBJECTS:
                module = import_module(f"soda_state.{subject}")
                public.update((export, getattr(module, export)) for export in module.__all__)
            globals().update(public, __all__=sorted(public))
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]
