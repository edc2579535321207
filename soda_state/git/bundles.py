"""Commits as git bundles. Reading one adds objects to a repository, and never a ref."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from soda_state.errors import Rejected
from soda_state.git.checkout import Checkout
from soda_state.git.runner import GitRunner


def create(
    checkout: Checkout, refs: Iterable[str], shared: Iterable[str], max_megabytes: int
) -> bytes | None:
    """What the refs hold and the `shared` commits lack. None if that is over the limit."""
    revisions = "".join(f"{line}\n" for line in [*refs, *(f"^{commit}" for commit in shared)])
    with tempfile.TemporaryDirectory(prefix="soda-bundle-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "bundle")
        checkout.read("bundle", "create", "--quiet", str(path), "--stdin", stdin=revisions.encode())
        return path.read_bytes() if path.stat().st_size <= max_megabytes * 1_000_000 else None


def unpack(repository: GitRunner, bundle: bytes, *, strict: bool) -> dict[str, str]:
    """Verify a bundle and store its objects. Gives the commit of each ref that it names.

    `strict` also refuses what `git fsck` would, which old and accepted history may hold.
    `git bundle unbundle` has no such option, and would leave a pack for each small save.
    """

    def verified(*args: str, stdin: bytes = b"") -> bytes:
        git = repository.attempt(*args, stdin=stdin)
        if git.status != 0:
            raise Rejected("invalid", f"Git cannot use the bundle: {git.error_text}")
        return git.stdout

    with tempfile.NamedTemporaryFile(prefix="soda-bundle-") as file:
        file.write(bundle)
        file.flush()
        verified("bundle", "verify", file.name)
        listing = verified("bundle", "list-heads", file.name).decode(errors="replace")
    _, _, pack = bundle.partition(b"\n\n")
    verified("unpack-objects", "-q", *["--strict"] * strict, stdin=pack)
    heads = {ref: id for id, _, ref in (line.partition(" ") for line in listing.splitlines())}
    ids = "".join(f"{id}^{{commit}}\n" for id in heads.values()).encode()
    verified("rev-list", "--objects", "--quiet", "--stdin", "--not", "--branches", stdin=ids)
    return heads


def commits_among(checkout: Checkout, ids: list[str]) -> list[str]:
    """The ids that name a commit in this repository."""
    asked = "".join(f"{id}\n" for id in ids).encode()
    lines = checkout.read("cat-file", "--batch-check", stdin=asked).decode().splitlines()
    return [id for id, kind, *_ in map(str.split, lines) if kind == "commit"]
