"""A subcommand made from a request's definition: kind `noun.verb` is `soda-state noun verb`."""

import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import click
import msgspec
from click.core import ParameterSource

from soda_state.cli import session
from soda_state.commands.base import MAX_COMMAND_BYTES, Command, Request
from soda_state.commands.fields import Field, fields_of
from soda_state.commands.parsing import parse, too_deep, too_large
from soda_state.commands.receipt import Receipt
from soda_state.errors import Rejected, SodaError
from soda_state.system import files

if TYPE_CHECKING:
    from soda_state.commands.snapshot import ReadSnapshot

_TYPES = {int: click.INT, float: click.FLOAT}
_NOT_AN_OPTION = re.compile(r"-+[^A-Za-z-]|--[^=\s]+\s")
_ESCAPE = "\0"  # No real argument can hold it.


class _TextCommand(click.Command):
    """Takes text such as "- a bullet" as an argument, where click would see an unknown option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (param for param in self.params if isinstance(param, click.Option))
        takes_value = {flag for option in options if not option.is_flag for flag in option.opts}
        escaped = [
            _ESCAPE + arg if _NOT_AN_OPTION.match(arg) and before not in takes_value else arg
            for before, arg in zip(["", *args], args, strict=False)
        ]
        return super().parse_args(ctx, escaped)


def _unescaped(arg: str) -> str:
    return arg.removeprefix(_ESCAPE)


def command_for(request: type[Request[Any]], name: str) -> click.Command:
    fields = fields_of(request)

    def read_args(given: dict[str, Any]) -> dict[str, Any]:
        values = {field.name: _value(field, given) for field in fields}
        return {name: value for name, value in values.items() if value is not None}

    by_name = {field.name: field for field in fields}
    takes_text = any(by_name[name].type is str for name in request.positional)
    command = (_TextCommand if takes_text else click.Command)(
        name,
        params=[
            *(_argument(by_name[name]) for name in request.positional),
            *(option for field in fields for option in _options(field)),
        ],
        help=request.__doc__,
    )
    return _sending(command, request, read_args)


def file_command_for(
    request: type[Request[Any]],
    decode: Callable[[str], dict[str, Any]],
    about_file: str,
    instead: tuple[str, ...] = (),
) -> click.Command:
    """A subcommand whose arguments `decode` takes from the text of a file or of standard input.

    The fields in `instead` are flags that take the file's place.
    """
    fields = [field for field in fields_of(request) if field.name in instead]

    def read_args(given: dict[str, Any]) -> dict[str, Any]:
        if flags := {name: given[name] for name in instead if given[name] is not None}:
            source = click.get_current_context().get_parameter_source("file")
            if source is not ParameterSource.DEFAULT:
                raise click.UsageError(f"Give either a FILE or {flag_of(fields[0])}, and not both.")
            return flags
        if given["file"].isatty():
            raise click.UsageError(f"Name a FILE, or pipe one in. {about_file}")
        if not (text := _read(given["file"])).strip():
            name = getattr(given["file"], "name", "standard input")
            raise Rejected("bad_file", f"{name} is empty. {about_file}")
        return decode(text)

    command = click.Command(
        request.kind.partition(".")[2],
        params=[
            click.Argument(["file"], type=click.File("rb"), default="-"),
            *(option for field in fields for option in _options(field)),
        ],
        help=f"{request.__doc__}\n\n{about_file} By default it is standard input.",
    )
    return _sending(command, request, read_args)


def _sending(
    command: click.Command,
    request: type[Request[Any]],
    read_args: Callable[[dict[str, Any]], dict[str, Any]],
) -> click.Command:
    """Give the command the common flags, and have it send the request."""

    def run(
        as_json: bool,
        actor: str | None,
        timeout: float,
        id: str | None = None,
        no_wait: bool = False,
        only_path: bool = False,
        **given: Any,
    ) -> None:
        if only_path and as_json:
            raise click.UsageError("Give either --path or --json, and not both.")
        try:
            parsed = parse(request.kind, read_args(given))
            if request.kind == "project.snapshot" and not as_json:
                parsed = cast("ReadSnapshot", parsed).as_markdown()
            source = click.get_current_context().get_parameter_source("timeout")
            limit = None if source is ParameterSource.DEFAULT else timeout
            with session.open_client(actor, timeout) as client, session.showing_progress():
                receipt = client.send(parsed, id=id, timeout=limit, wait=not no_wait)
        except SodaError as error:
            receipt = Receipt.of_error(error, id, request.kind)
        if only_path:
            session.report_path(receipt)
        else:
            session.report(receipt, as_json)

    command.callback = run
    if issubclass(request, Command):
        about = "Your own id, which makes a retry safe."
        command.params.append(click.Option(["--id"], metavar="ID", help=about))
        if not request.needs_caller:
            about = "Return once it is safely queued."
            command.params.append(click.Option(["--no-wait"], is_flag=True, help=about))
    if request.kind == "task.begin":
        about = "Print only the folder, for `cd`. With no task, say why and exit with 1."
        command.params.append(click.Option(["--path", "only_path"], is_flag=True, help=about))
    for option in (session.actor_option, session.timeout_option, session.json_option):
        option(command)
    return command


def flag_of(field: Field) -> str:
    return "--" + field.name.replace("_", "-")


def _argument(field: Field) -> click.Argument:
    metavar = field.name.upper() + ("..." if field.many else "")
    return click.Argument(
        [f"{field.name}_argument"],
        required=False,
        nargs=-1 if field.many else 1,
        type=_TYPES.get(field.type, _unescaped),
        metavar=metavar if field.required else f"[{metavar}]",
    )


def _options(field: Field) -> list[click.Option]:
    flag, notes = flag_of(field), [field.description]
    if field.type is bool:
        both = flag if field.default is False else f"{flag}/--no-{flag[2:]}"
        return [click.Option([both, field.name], is_flag=True, default=None, help=notes[0])]
    if field.choices:
        notes.append(f"One of: {', '.join(field.choices)}.")
    if field.many:
        notes.append("May be repeated.")
    if field.default not in (None, "", 0):
        notes.append(f"By default {field.default}.")
    options = [
        click.Option(
            [flag, field.name, *(["-m"] if field.name == "message" else [])],
            type=_TYPES.get(field.type),
            multiple=field.many,
            metavar="JSON" if field.type is dict else None,
            help=" ".join(notes),
            shell_complete=lambda ctx, option, start: [
                choice for choice in field.choices if choice.startswith(start)
            ],
        )
    ]
    if field.long:
        options.append(
            click.Option(
                [f"{flag}-file"],
                type=click.File("rb"),
                help=f"Read {flag} from a file, or from standard input if that is -.",
            )
        )
    return options


def _value(field: Field, given: dict[str, Any]) -> Any:
    places = (field.name, f"{field.name}_argument", f"{field.name}_file")
    values = [given[place] for place in places if given.get(place) not in (None, ())]
    if field.many and (values or not field.required):
        return [item for items in values for item in items] or None
    if len(values) > 1:
        raise click.UsageError(f"{flag_of(field)} was given in more than one way.")
    if not values:
        if field.required:
            name = field.name.upper() if f"{field.name}_argument" in given else flag_of(field)
            raise click.UsageError(f"{name} is required. {field.description}")
        return None
    (value,) = values
    if field.long and value == "-":
        if text := _read(sys.stdin.buffer):
            return text
        # Empty input usually means that an earlier command in the pipe failed.
        raise Rejected(
            "invalid", f"Standard input is empty. For no text, give {flag_of(field)}=''."
        )
    if field.type is dict:
        return _json(field, value)
    return _read(value) if hasattr(value, "read") else value


def _read(file: BinaryIO) -> str:
    content = file.read(MAX_COMMAND_BYTES + 1)
    if len(content) > MAX_COMMAND_BYTES:
        raise too_large()
    try:
        return files.decode(content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        name = getattr(file, "name", "standard input")
        raise Rejected(
            "bad_file", f"Line {line} of {name} is not UTF-8. Save it as UTF-8."
        ) from None


def _json(field: Field, text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise Rejected("bad_json", f"{flag_of(field)} takes a JSON object: {error}.") from None
