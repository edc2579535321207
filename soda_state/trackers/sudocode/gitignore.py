"""The folder's `.gitignore`. Lines that are not about our files are left as they are."""

_CACHE = b"cache.db*"
_FRESH = (
    _CACHE,
    b"worktrees/",
    b"config.local.json",
    b"merge-driver.log",
    b"telemetry-buffer.jsonl",
    b"telemetry-flush.json",
    b"*.soda-*",
)
_PAGES = (b"issues/*.md", b"specs/*.md")  # Not whole folders, which may hold the JSONL.


def for_mode(content: bytes | None, *, is_markdown_first: bool) -> bytes:
    lines = list(_FRESH) if content is None else content.splitlines()
    wanted = lines if _CACHE in lines else [*lines, _CACHE]
    for pattern in _PAGES:
        others = [line for line in wanted if _subject(line) != _subject(pattern)]
        if is_markdown_first:
            wanted = others
        elif others == wanted:
            wanted = [*wanted, pattern]
    if content is not None and wanted == lines:
        return content
    ending = b"\r\n" if b"\r\n" in (content or b"") else b"\n"
    return ending.join([*wanted, b""])


def _subject(pattern: bytes) -> bytes:
    return pattern.strip().removesuffix(b".md").strip(b"/*")
