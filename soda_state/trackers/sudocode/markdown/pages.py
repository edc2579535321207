"""A page: the Markdown file of one issue or spec."""

import re
from pathlib import Path
from typing import Any

import msgspec

from soda_state.errors import Failed
from soda_state.trackers.sudocode import fields, times
from soda_state.trackers.sudocode.entity import Entity, Kind
from soda_state.trackers.sudocode.graph import Graph
from soda_state.trackers.sudocode.markdown import frontmatter
from soda_state.trackers.sudocode.markdown.frontmatter import MarkdownDocument, PageError
from soda_state.trackers.sudocode.merge.three_way import FieldConflict, merge_records

# A missing key counts as removed only if the file's last writer would have written it.
_WRITTEN_BY_BOTH = ("assignee", "parent_id", "tags", "relationships")
_WRITTEN_BY_US = (
    *_WRITTEN_BY_BOTH,
    *("description", "type", "issue_type", "estimated_minutes", "created_by", "archived"),
    *("feedback", "external_links"),
)
_NEVER_EMPTY = ("id", "uuid", "title", "status", "priority")
_BLANK = Entity("", "issue")
_FENCED = re.compile(r"^ *(```|~~~).*?^ *\1", re.MULTILINE | re.DOTALL)
_MARKER = re.compile(r"^<{7} .*$", re.MULTILINE)


class Page:
    """Raises `PageError` for whatever cannot be read."""

    def __init__(self, content: bytes, kind: Kind) -> None:
        self.kind = kind
        self.document = frontmatter.split(content)
        self.blocks = {block.key: block for block in self.document.blocks if self.knows(block.key)}
        self.id = self.blocks["id"].word() if "id" in self.blocks else None
        if self.id and not re.fullmatch(r"\w[\w.-]{0,99}", self.id):
            raise PageError(self.blocks["id"].line, "id should be one word, such as i-x7k9")

    def knows(self, key: str) -> bool:
        others = fields.ISSUE_ONLY if self.kind == "spec" else ("type",)
        return key in fields.READERS and key not in others

    def as_version_of(self, known: Entity) -> Entity:
        """`applied_to`, with the time of the version that the page says it was written for."""
        return self.applied_to(known).replace(updated_at=self.values(known).get("updated_at"))

    def line_about(self, message: str) -> int:
        """The line number of the link that a rejection's message names."""
        names = set(re.findall(r"\w[\w.-]*\w", message))
        for key, block in self.blocks.items():
            is_link = fields.field_of(key) in ("parent_id", "relationships", "blocked_by")
            if is_link and names & set(re.findall(r"\w[\w.-]*\w", block.raw)):
                return block.line
        return self.document.body_line

    def values(self, known: Entity) -> dict[str, Any]:
        """The fields that the page sets. A value that differs only in spelling is `known`'s."""
        kept = _WRITTEN_BY_US if "uuid" in self.blocks else _WRITTEN_BY_BOTH
        values = {name: getattr(_BLANK, name) for name in kept}
        for key, block in self.blocks.items():
            name, value = fields.field_of(key), fields.read_value(block, known)
            if name == "relationships":
                values[name] += value
            elif name != "blocked_by" and (value is not None or name not in _NEVER_EMPTY):
                values[name] = getattr(_BLANK, name) if value is None else value
        values["content"] = self._content(known)
        return {
            name: getattr(known, name) if _is_alike(name, value, getattr(known, name)) else value
            for name, value in values.items()
        }

    def applied_to(self, known: Entity) -> Entity:
        """The entity with the page's values. Its id, uuid and timestamps cannot be edited."""
        fixed = ("id", "uuid", *fields.TIMES)
        return known.replace(**{k: v for k, v in self.values(known).items() if k not in fixed})

    def as_new(self, blank: Entity, file_name: str) -> Entity:
        entity = blank.replace(**self.values(blank))
        if "blocked_by" in self.blocks and "uuid" not in self.blocks:
            waits = fields.read_value(self.blocks["blocked_by"], blank)
            entity = entity.replace(relationships=entity.relationships + waits)
        heading = re.search(r"^# +(\S.*)", _FENCED.sub("", entity.content), re.MULTILINE)
        title = entity.title or (heading[1].strip() if heading else Path(file_name).stem)[:500]
        return entity.replace(title=title)

    def _content(self, known: Entity) -> str:
        body = self.document.body
        marker = "<<<<<<< " in body and _MARKER.search(_FENCED.sub("", body))
        if marker and marker[0] not in known.content:
            line = self.document.body_line + body.count("\n", 0, body.index(marker[0]))
            raise PageError(line, "it is a git conflict marker")
        return body.strip("\n")


def _is_alike(name: str, typed: Any, known: Any) -> bool:
    if name == "content":
        return bool(typed.replace("\r", "").strip() == known.replace("\r", "").strip())
    if name in ("tags", "relationships"):
        return set(typed) == set(known)
    if name in fields.TIMES and typed and known:
        return bool(typed == times.standard(known))
    return bool(typed == known)


def render(entity: Entity, graph: Graph | None, over: Page | None, *, is_early: bool) -> bytes:
    """The entity's page. Unchanged parts of the existing page keep their formatting."""
    wanted = fields.written_values(entity, graph, is_early=is_early)
    body = entity.content + "\n" * (entity.content[-1:] not in ("", "\n"))
    document, blocks = over.document if over else MarkdownDocument([], body), []
    shown = over.values(entity) if over else {}
    still_true = {name for name, value in shown.items() if value == getattr(entity, name)}
    for block in document.blocks:
        if over and (not over.knows(block.key) or fields.field_of(block.key) in still_true):
            blocks.append(block)
        elif block.key in wanted:
            blocks.append(frontmatter.block_of(block.key, wanted[block.key], inline=is_early))
    present = {block.key for block in blocks}
    present_fields = {fields.field_of(key) for key in present} & still_true
    for key, value in wanted.items():
        if key not in present and fields.field_of(key) not in present_fields:
            block = frontmatter.block_of(key, value, inline=is_early)
            blocks.insert(0 if key == "id" else len(blocks), block)
    body = document.body if "content" in still_true else body
    return document._replace(blocks=blocks, body=body).encode()


def name_for(entity: Entity, *, is_early: bool) -> str:
    if entity.kind == "spec" and re.fullmatch(
        r"specs/\w[\w .-]{0,200}\.md", entity.file_path or ""
    ):
        return str(entity.file_path)
    stem = re.sub(r"[^\w.-]|^\.", "_", entity.id[:100], flags=re.ASCII)
    slug = re.sub(r"[^a-z0-9]+", "_", entity.title.lower()).strip("_")[:50]
    return f"{entity.kind}s/{stem}.md" if is_early else f"{entity.kind}s/{stem}_{slug}.md"


def merge_entities(
    base: Entity | None, newer: Entity, older: Entity
) -> tuple[Entity, list[FieldConflict]]:
    was, new, old = map(msgspec.to_builtins, (base, newer, older))
    merged, conflicts = merge_records(was or {}, new, old)
    return msgspec.convert(merged, Entity), conflicts


def merge_pages(path: Path, kind: Kind, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """For git's merge driver. An edit to a page has no time, so a conflict is left to a person."""
    try:
        pages = [Page(content, kind) for content in (base, ours, theirs)]
        was, mine, yours = (page.as_new(Entity("", kind), path.name) for page in pages)
    except PageError as error:
        raise Failed("bad_file", describe(path, error)) from None
    merged, conflicts = merge_entities(was, mine, yours)
    if conflicts:
        names = ", ".join(conflict.field for conflict in conflicts)
        raise Failed("conflict", f"{path}: both sides changed {names}. Choose between them.")
    if mine.updated_at and yours.updated_at:
        merged = merged.replace(updated_at=times.later(max(mine.updated_at, yours.updated_at), 1))
    is_early = "parent" in pages[1].blocks
    return render(merged, None, pages[1], is_early=is_early)


def describe(path: Path | str, error: PageError) -> str:
    return f"{path}, line {error.line}: {error.reason.rstrip('.')}. Correct the file."
