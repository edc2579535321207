"""What commands, queries and results have in common, and the field types that they share."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Annotated, Any, ClassVar, Generic, TypeVar, get_args

import msgspec
from msgspec import Meta

from soda_state.commands import plugins
from soda_state.commands.subjects import SUBJECTS

MAX_COMMAND_BYTES = 32 * 1024 * 1024
MAX_NESTING = 64
MAX_VALUES = 1_000_000
MAX_SECONDS = 7 * 86400
MAX_INTEGER = 2**63 - 1  # SQLite's.


def about(description: str) -> Meta:
    """A field's description, shown in `--help`, JSON Schema and the reference."""
    return Meta(description=description)


# Text may be long, so the command line also takes it from a file or standard input.
_LONG = Meta(extra={"long": True})
Text = Annotated[str, _LONG]
Words = Annotated[str, _LONG, Meta(pattern=r"\S")]
Name = Annotated[str, Meta(pattern=r"\S", max_length=500)]
RowId = Annotated[int, Meta(ge=1, le=MAX_INTEGER)]
Limit = Annotated[int, Meta(ge=1, le=100_000)]
Offset = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
RunId = Annotated[Name | None, about("The run; by default the current one.")]
IterationId = Annotated[RowId | None, about("The iteration; by default the current one.")]
PageSize = Annotated[Limit | None, about("At most this many; by default all.")]
PageStart = Annotated[Offset, about("Skip this many.")]


class Result(msgspec.Struct):
    """What a command or query gives back."""

    columns: ClassVar[tuple[str, ...]] = ()
    """The fields worth showing where this is a row of a table; all of them by default."""

    def as_text(self) -> str | None:
        """A form for people, where fields and tables would not do."""
        return None

    def footnote(self) -> str | None:
        """A line for standard error, where the text form must stay exactly the content."""
        return None


R = TypeVar("R", bound=Result)

_DEFINED: dict[str, type["Request[Any]"]] = {}


def _built_in(kind: str) -> type["Request[Any]"] | None:
    """Loading every subject would add a quarter to a command-line call, so its own goes first."""
    noun = kind.partition(".")[0]
    for subject in sorted(SUBJECTS, key=lambda subject: noun not in SUBJECTS[subject]):
        if kind in _DEFINED:
            break
        import_module(f"soda_state.{subject}")
    return _DEFINED.get(kind)


def _is_usable(request: type["Request[Any]"]) -> bool:
    return plugins.plugin_of(request.__module__) not in plugins.broken


class _Kinds(Mapping[str, type["Request[Any]"]]):
    """Every request by its kind, ours and the plugins'."""

    def __getitem__(self, kind: str) -> type["Request[Any]"]:
        if kind not in _DEFINED and _built_in(kind) is None:
            plugins.load()
        if not _is_usable(request := _DEFINED[kind]):
            raise KeyError(kind)
        return request

    def __iter__(self) -> Iterator[str]:
        for subject in SUBJECTS:
            import_module(f"soda_state.{subject}")
        plugins.load()
        return iter(sorted(kind for kind, request in _DEFINED.items() if _is_usable(request)))

    def __len__(self) -> int:
        return sum(1 for _ in self)


KINDS = _Kinds()


class Request(msgspec.Struct, Generic[R], forbid_unknown_fields=True, omit_defaults=True):
    """A command or a query. Rules that span fields go in `__post_init__`, raising `Rejected`."""

    kind: ClassVar[str]
    """The name on the wire, `noun.verb`. Setting it registers the class."""

    positional: ClassVar[tuple[str, ...]] = ()
    """Fields that the command line also takes without their flag."""

    origin: ClassVar[tuple[str, ...]] = ()
    """What the client notes about its surroundings as it sends this; see `caller_context`."""

    destructive: ClassVar[bool] = False
    """It removes or overwrites something."""

    local_only: ClassVar[bool] = False
    """Refused over the relay and HTTP: upkeep, and whatever names files outside the project."""

    internal: ClassVar[bool] = False
    """Sent by our own code, and offered by neither the command line nor MCP."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" not in vars(cls):
            return
        # One of ours may not be loaded yet, and must not lose its kind to a later class either.
        is_ours = cls.__module__.startswith("soda_state.")
        if first := (_DEFINED.get if is_ours else _built_in)(cls.kind):
            raise TypeError(
                f"The kind {cls.kind!r} belongs to {first.__module__}.{first.__qualname__}. "
                f"Give {cls.__qualname__} another."
            )
        _DEFINED[cls.kind] = cls


class Command(Request[R]):
    """A change. It goes through the queue, and the writer applies it once."""

    prepared: ClassVar[bool] = False
    """A caller that waits does the slow part first, in the function that `@prepares` it."""

    needs_caller: ClassVar[bool] = False
    """Nobody else can do that part, so it is invalid unless its caller waits."""

    def extra_seconds(self, check_timeout_seconds: float) -> float:
        """How much longer than its client's timeout a prepared command is waited for by default."""
        return 0


class Query(Request[R]):
    """A read. It is answered in the caller's process, with no writer."""


class WaitingQuery(Query[R]):
    """A query that is asked again after each commit, until it is satisfied or times out."""

    runs_writer: ClassVar[bool] = True
    """While it waits, it applies queued commands if nobody else does."""

    def wait_limit_seconds(self) -> float:
        """Each declares the field `wait_seconds` itself, to choose its place and its default."""
        seconds: float = self.wait_seconds  # type: ignore[attr-defined]
        return seconds

    def is_satisfied(self, result: R) -> bool:
        raise NotImplementedError

    def empties_queue(self) -> bool:
        """Whether it also waits until the messages that are queued now have been acknowledged."""
        return False


@cache
def result_type(request: type[Request[R]]) -> type[R]:
    found: type[R] = get_args(request.__orig_bases__[0])[0]  # type: ignore[attr-defined]
    return found
