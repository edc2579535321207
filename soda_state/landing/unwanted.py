"""Files that are seldom meant to land: caches, installs, secrets, links out and huge files."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from soda_state.git.checkout import HEADS, Checkout, fields, refusal_over
from soda_state.git.status import LINK, NO_FILE, Change, Status, TreeEntry, with_ancestors
from soda_state.landing.brought import read_blobs
from soda_state.system.redaction import secrets_in, variables_for_programs_in

MAX_MEGABYTES = 50
SECRET = "holds secrets"

_CACHE = re.compile(
    r"(^|/)(node_modules|__pycache__|__pypackages__|\.venv|\.tox|\.nox|\.eggs|[^/]+\.egg-info"
    r"|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.ipynb_checkpoints|\.pnpm-store|\.parcel-cache"
    r"|\.turbo|\.next|\.gradle|\.terraform|\.eslintcache|\.coverage|\.DS_Store|[^/]+\.py[co])"
    r"(?=/|$)"
)
_CACHE_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")  # Each marks the folder that holds it.

_SECRET_NAME = re.compile(
    r"(^|/)(\.env(\.[^/]+)?|[^/]+\.env|\.dev\.vars|id_(rsa|dsa|ecdsa|ed25519)|[._]netrc|\.pypirc"
    r"|\.pgpass|\.git-credentials|\.aws/credentials|[^/]+\.(p12|pfx|jks|keystore|tfstate))$"
)
_EXAMPLE = re.compile(r"(^|[._-])(example|sample|template|tmpl|dist|defaults?|schema)([._-]|$)")
# Files with these names are often harmless, so their content decides.
_DOUBTFUL_NAME = re.compile(
    r"\.(pem|key|npmrc)$|(credentials|secret|service.?account)[^/]{0,100}\.json$", re.IGNORECASE
)
_SECRET_CONTENT = re.compile(
    rb'PRIVATE KEY-----|_(authToken|auth|password) *= *[^\s$]|"client_secret" *: *"[^"]'
)
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(.{0,16000}?)-----END", re.S
)
_BASE64_OR_ESCAPE = re.compile(rb"[A-Za-z0-9+/]+|\\n")
_SHORTEST_LINE_OF_KEY = 60
# Code has values such as "postgres" or "123456" by chance.
_COMMON_VALUE = re.compile(r".{,7}|[A-Za-z_-]{,11}|[\d.]{,15}")


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names the path, or a folder that holds it, from the top of the tree."""
    names = with_ancestors(path)[1:]
    return any(
        name == pattern or fnmatchcase(name, pattern)
        for pattern in (posixpath.normpath(given).lstrip("/") for given in patterns)
        for name in names
    )


def caches(checkout: Checkout, new_paths: Collection[str], base: str) -> dict[str, str]:
    """Those that are in a cache or an install, each with its top. One that `base` has is meant."""
    split = (posixpath.split(path) for path in new_paths)
    marked = {folder for folder, name in split if folder and name in _CACHE_MARKERS}
    tops = {}
    for path in new_paths:
        if marked and (top := next((x for x in with_ancestors(path) if x in marked), None)):
            tops[path] = top
        elif found := _CACHE.search(path):
            tops[path] = path[: found.end()]
    if not tops:
        return {}
    listing = ("ls-tree", "-z", "--name-only", base, "--", *set(tops.values()))
    tracked = set(fields(checkout.read(*listing, env={"GIT_LITERAL_PATHSPECS": "1"})))
    return {path: top for path, top in tops.items() if top not in tracked}


def has_edits(checkout: Checkout, status: Status) -> bool:
    """Whether anything but a cache or an install is uncommitted."""
    return bool(status.uncommitted.difference(caches(checkout, status.untracked, "HEAD")))


def warn_of_caches(checkout: Checkout, tops: Iterable[str]) -> None:
    checkout.ctx.warn(
        f"Caches and installs were left out: {refusal_over(tops)[0]}. Add them to .gitignore, "
        "or if they are meant to land, give allow_paths."
    )


def is_cache(checkout: Checkout, path: str) -> bool:
    """For an ignored file or folder, which git lists without its content."""
    is_marked = any((checkout.path / path / name).exists() for name in _CACHE_MARKERS)
    return is_marked or _CACHE.search(path) is not None


def offences(
    checkout: Checkout, target: str, changes: list[Change], *, on_disk: bool = False
) -> dict[TreeEntry, str]:
    """The new versions that may not land, each with words that follow its path.

    `on_disk` says that the checkout holds these versions, so that their sizes can be read there.
    """
    entries = [change.new for change in changes if change.new.is_file]
    too_large = f"is over {MAX_MEGABYTES} MB, and not in Git LFS"
    found = dict.fromkeys(_too_large(checkout, entries, on_disk), too_large)
    added = [change.new for change in changes if change.old.mode == NO_FILE and change.new.is_file]
    plain = [entry for entry in added if entry.mode != LINK]
    doubtful = [e for e in plain if _DOUBTFUL_NAME.search(e.path) and e not in found]
    readable = [entry for entry in entries if entry not in found]
    blobs = read_blobs(checkout, readable)
    found |= _pasted_secrets(checkout, target, {entry: blobs[entry.object] for entry in readable})
    for link in (entry for entry in readable if entry.mode == LINK):
        if _leaves_the_tree(link.path, os.fsdecode(blobs[link.object])):
            found[link] = "is a link out of the tree"
    for entry in plain:
        if _SECRET_NAME.search(entry.path) and not _EXAMPLE.search(posixpath.basename(entry.path)):
            found[entry] = SECRET
    found |= {entry: SECRET for entry in doubtful if _SECRET_CONTENT.search(blobs[entry.object])}
    return found


def _pasted_secrets(
    checkout: Checkout, target: str, contents: dict[TreeEntry, bytes]
) -> dict[TreeEntry, str]:
    """What the target holds already, such as a sample value or a test's key, is no secret."""
    known = {
        os.fsencode(value): f"the value of {name}"
        for name, value in secrets_in(variables_for_programs_in(checkout.path, checkout.ctx.root))
        if not _COMMON_VALUE.fullmatch(value)
    }
    pasted = []
    for entry, content in contents.items():
        pasted += [(entry, value, what) for value, what in known.items() if value in content]
        lines = _BASE64_OR_ESCAPE.findall(b"\n".join(_PRIVATE_KEY.findall(content)))
        pasted += [(entry, x, "a private key") for x in lines if len(x) >= _SHORTEST_LINE_OF_KEY]
    if not pasted:
        return {}
    search = ("grep", "--text", "--only-matching", "--fixed-strings", "-f", "-", HEADS + target)
    held = checkout.ask(*search, "--", stdin=b"\n".join(value for _, value, _ in pasted)).stdout
    return {entry: f"{SECRET} ({what})" for entry, value, what in pasted if value not in held}


def _too_large(checkout: Checkout, entries: list[TreeEntry], on_disk: bool) -> list[TreeEntry]:
    """Git has the last word, because a large file in LFS is a small one there."""
    limit = MAX_MEGABYTES * 1_000_000

    def may_be_large(entry: TreeEntry) -> bool:
        with suppress(OSError):
            return not on_disk or (checkout.path / entry.path).lstat().st_size > limit
        return True

    if not (doubtful := [entry for entry in entries if may_be_large(entry)]):
        return []
    ids = "\n".join(entry.object for entry in doubtful).encode()
    sizes = checkout.read("cat-file", "--batch-check=%(objectsize)", stdin=ids).splitlines()
    return [entry for entry, size in zip(doubtful, sizes, strict=True) if int(size) > limit]


def _leaves_the_tree(path: str, destination: str) -> bool:
    resolved = posixpath.normpath(posixpath.join(posixpath.dirname(path), destination))
    return resolved.split("/")[0] in ("", "..", ".git")
