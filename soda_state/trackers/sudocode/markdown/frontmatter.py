"""Front matter as people type it, which is often not valid YAML.

It is split into one block for each key. Each is parsed separately, so that an error has a line
number, and is written back as it was typed unless its value changes.
"""

import json
import re
from typing import Any, NamedTuple

from soda_state.commands.base import MAX_NESTING
from soda_state.system import files

_KEY = re.compile(r"""["']?([^\s#:"'-][^:"']*+)["']?\s*:""")
_DIGITS = re.compile(r"[-+\d_:.]+")
_PLAIN = re.compile(r"[^\W\d_][\w .,()/+-]*(?<! )")
_YAML_WORDS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class PageError(ValueError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(line, reason)
        self.line, self.reason = line, reason


class Block(NamedTuple):
    key: str  # In lower case, with underscores. Empty for a comment or a blank line.
    line: int
    source: str

    @property
    def raw(self) -> str:
        return self.source.partition(":")[2].strip()

    def text(self) -> str | None:
        """A value that is prose: colons, `#` and words like `no` mean only themselves."""
        if self.raw in ("", "~", "null"):
            return None
        if self.raw[0] in "\"'|>":
            try:
                return str(self.structure(typed=False))
            except PageError:
                if "\n" in self.raw:
                    raise
        return " ".join(line.strip() for line in self.raw.split("\n"))

    def word(self) -> str | None:
        """A value that a comment may follow."""
        if self.raw[:1] in "\"'":
            return self.text()
        word = re.sub(r"(?<!\S)#.*", "", self.raw).strip()
        return None if word in ("", "~", "null") else word

    def words(self) -> list[str]:
        """A YAML list, or items with commas between them."""
        if not self.raw.startswith(("[", "- ")):
            line = self.text() if self.raw.startswith("#") else self.word()
            return [word.strip(" \"'") for word in (line or "").split(",") if word.strip()]
        items = self.structure(typed=False)
        if not all(isinstance(item, str) for item in items):
            raise PageError(self.line, f"{self.key} should be a plain list, such as [a, b]")
        return [item for item in items if item]

    def structure(self, *, typed: bool = True) -> Any:
        import yaml

        name = "SafeLoader" if typed else "BaseLoader"
        loader = getattr(yaml, f"C{name}", None) or getattr(yaml, name)
        source = "key: " + self.source.partition(":")[2] + "\n"
        try:
            depth = 0
            for event in yaml.parse(source, loader):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                # Either could let a few lines exhaust the writer's memory or stack.
                if depth > MAX_NESTING or isinstance(event, yaml.AliasEvent):
                    raise ValueError("it has an alias, or is nested too deeply")
                # PyYAML takes quadratic time over a number in base 60, such as 1:30:00.
                if typed and isinstance(event, yaml.ScalarEvent) and event.value.count(":") > 50:
                    is_number = event.implicit[0] and _DIGITS.fullmatch(event.value)
                    if is_number or event.tag:
                        raise ValueError("it has a number that is too long")
            return yaml.load(source, loader)["key"]
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            offset = getattr(getattr(error, "problem_mark", None), "line", 0)
            line = self.line + min(offset, self.source.count("\n"))
            problem = getattr(error, "problem", None) or error
            raise PageError(line, f"{self.key} is not valid YAML ({problem})") from None


class MarkdownDocument(NamedTuple):
    blocks: list[Block]
    body: str
    body_line: int = 1
    ending: str = "\n"

    def encode(self) -> bytes:
        head = "".join(f"{block.source}\n" for block in self.blocks)
        return f"---\n{head}---\n{self.body}".replace("\n", self.ending).encode()


def split(content: bytes) -> MarkdownDocument:
    try:
        text = files.decode(content)
    except UnicodeDecodeError as error:
        raise PageError(content.count(b"\n", 0, error.start) + 1, "it is not UTF-8") from None
    if not text.strip():  # As it is for a moment while some editors save.
        raise PageError(1, "the file is empty")
    ending = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    if "\r" in text and "\n" not in text:
        ending = "\r"
    lines = text.replace(ending, "\n").split("\n")
    start = next((n for n, line in enumerate(lines) if line.strip()), 0)
    if lines[start].strip() != "---":
        return MarkdownDocument([], "\n".join(lines), 1, ending)
    blocks = _BlockReader()
    for number, line in enumerate(lines[start + 1 :], start + 2):
        if line.rstrip() in ("---", "..."):
            return MarkdownDocument(blocks.all(), "\n".join(lines[number:]), number + 1, ending)
        blocks.add(number, line)
    raise PageError(start + 1, "the front matter has no closing ---")


class _BlockReader:
    """Comments and blank lines are blocks of their own, unless a value goes on after them."""

    def __init__(self) -> None:
        self._blocks: list[tuple[str, int, list[str]]] = []
        self._keys: set[str] = set()
        self._last_key_at = 0

    def add(self, number: int, line: str) -> None:
        if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
            raise PageError(number, "it is a git conflict marker")
        if line.startswith("#") or not line.strip():
            self._blocks.append(("", number, [line]))
        elif line.startswith((" ", "\t", "-", "]")) and self._keys:
            (_, _, value), *between = self._blocks[self._last_key_at :]
            value += [*(lines[0] for _, _, lines in between), line]
            del self._blocks[self._last_key_at + 1 :]
        elif found := _KEY.match(line):
            if (key := as_key(found[1])) in self._keys:
                raise PageError(number, f"{key} is given twice")
            self._keys.add(key)
            self._last_key_at = len(self._blocks)
            self._blocks.append((key, number, [line]))
        else:
            raise PageError(number, "it should read `key: value`")

    def all(self) -> list[Block]:
        return [Block(key, number, "\n".join(lines)) for key, number, lines in self._blocks]


def as_key(words: str) -> str:
    return re.sub(r"[\s-]+", "_", words.strip().lower())


def block_of(key: str, value: Any, *, inline: bool) -> Block:
    """`inline` asks for lists of words as `[a, b]`."""
    if not isinstance(value, list):
        return Block(key, 0, f"{key}: {_scalar(value)}")
    if not value or (inline and isinstance(value[0], str)):
        items = (_quoted(item) if "," in item else _scalar(item) for item in value)
        return Block(key, 0, f"{key}: [{', '.join(items)}]")
    lines = [f"{key}:"]
    for item in value:
        if isinstance(item, dict):
            pairs = (f"{_scalar(name)}: {_scalar(part)}" for name, part in item.items())
            lines.append("  - " + ("\n    ".join(pairs) or "{}"))
        else:
            lines.append(f"  - {_scalar(item)}")
    return Block(key, 0, "\n".join(lines))


def _scalar(value: Any) -> str:
    is_plain = isinstance(value, str) and _PLAIN.fullmatch(value)
    return str(value) if is_plain and value.lower() not in _YAML_WORDS else _quoted(value)


def _quoted(value: Any) -> str:
    """JSON is YAML, but for a few characters. Writing it needs no heavy import."""
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
