"""Commands that read their tasks from a file."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import yaml

from soda_state.cli.derived import file_command_for
from soda_state.commands.base import MAX_VALUES
from soda_state.commands.embedded import ImportTasks
from soda_state.commands.lenient import as_meant
from soda_state.commands.parsing import check_nesting, decode_json, too_deep
from soda_state.commands.plans import MAX_PLANNED_TASKS, PlanTasks
from soda_state.errors import Rejected

# PyYAML reads slowly, so a plan in YAML has lower limits than one in JSON.
MAX_YAML_BYTES = 4 * 1024 * 1024
MAX_YAML_VALUES = 50_000

_HASH_THEN_WORD = re.compile(r"[ \t]+#\w+")
# A fence inside a task's description is indented, so only one at the margin is around the plan.
_FENCE = re.compile(r"(?<![^\r\n])(?:```|~~~)[^\r\n]*")


class _PlanLoader(yaml.SafeLoader):
    """Plain values stay text, so that the title `1.10` or the key `no` is what was typed."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in found if tag.endswith((":null", ":merge"))]
        for first, found in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    _values = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """A plan that is too large is refused at its limit, without reading the rest."""
        self._values += 1
        if self._values > MAX_YAML_VALUES:
            raise _too_large_for_yaml(f"{MAX_YAML_VALUES:,} values")
        node = super().compose_node(parent, index)
        if index == MAX_PLANNED_TASKS and isinstance(node, yaml.MappingNode):
            raise Rejected(
                "invalid", f"A plan may have {MAX_PLANNED_TASKS:,} tasks. Send it in parts."
            )
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        """Aliases of aliases let a few lines stand for billions of values."""

        @cache
        def size(part: yaml.Node) -> int:
            if isinstance(part, yaml.MappingNode):
                return 1 + sum(size(name) + size(value) for name, value in part.value)
            return 1 + sum(map(size, part.value)) if isinstance(part, yaml.SequenceNode) else 1

        if size(node) > MAX_VALUES:
            raise Rejected("too_large", f"A plan may hold {MAX_VALUES:,} values, aliases included.")
        return super().construct_document(node)

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> Any:
        """YAML reads the title `Fix #12` as `Fix` and a comment."""
        end, is_plain = node.end_mark, isinstance(node, yaml.ScalarNode) and node.style is None
        if is_plain and (rest := _HASH_THEN_WORD.match(end.buffer or "", end.pointer or 0)):
            problem = f"{rest[0].strip()!r} would start a comment; put the whole value in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=end)
        return super().construct_scalar(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """A repeated field is usually a forgotten dash, and PyYAML would drop a task for it."""
        seen = set()
        for name, _ in node.value:
            if str(name.value) in seen:
                problem = f"{name.value!r} is given twice; a new task begins with a dash"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=name.start_mark)
            seen.add(str(name.value))
        return super().construct_mapping(node, deep)


def _read_plan(text: str) -> dict[str, Any]:
    document = _decode(_without_fence(text))
    check_nesting(document)
    if not isinstance(document, list | dict):
        raise Rejected("bad_file", "A plan is a list of tasks, each with a key and a title.")
    args = {"tasks": document} if isinstance(document, list) else document
    return dict(as_meant({str(name): value for name, value in args.items()}, PlanTasks))


def _without_fence(text: str) -> str:
    """Models write a plan in a Markdown code block, often with a sentence before and after it."""
    before, *parts = _FENCE.split(text)
    if not parts:
        return text
    if len(parts) != 2:
        raise Rejected("bad_file", "A plan in Markdown needs exactly one whole code block.")
    return "\n" * before.count("\n") + parts[0]  # An error then names the file's own line.


def _decode(text: str) -> object:
    content = text.encode()
    with suppress(ValueError):  # PyYAML refuses some JSON, such as that indented with tabs.
        return decode_json(content)
    if len(content) > MAX_YAML_BYTES:
        raise _too_large_for_yaml(f"{MAX_YAML_BYTES >> 20} MiB")
    try:
        return yaml.load(text, _PlanLoader)
    except RecursionError:
        raise too_deep() from None
    except (yaml.YAMLError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f"Line {mark.line + 1} of the plan" if mark else "The plan"
        message = f"{place} is not valid YAML or JSON: {problem}."
        if (at := text.find("\N{NO-BREAK SPACE}")) >= 0:  # Text from a web page often has them.
            number = text.count("\n", 0, at) + 1
            message += f" Line {number} has a no-break space. Type a plain one instead."
        raise Rejected("bad_file", message) from None


def _too_large_for_yaml(limit: str) -> Rejected:
    return Rejected(
        "too_large", f"A plan in YAML may have {limit}. Send it in parts, or as valid JSON."
    )


task_plan = file_command_for(
    PlanTasks,
    _read_plan,
    "FILE is YAML or JSON, bare or in a Markdown code block: a list of tasks, each with a `key` "
    "and the fields of `task create`. `parent` and `blocked_by` take keys or ids.",
)
tracker_import = file_command_for(
    ImportTasks,
    lambda text: {"export": text},
    "FILE is .beads/issues.jsonl, or what `bd export` prints.",
    instead=("label", "remote"),
)
