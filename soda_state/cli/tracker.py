"""The program that git runs to merge the embedded tracker's files."""

import sys
from pathlib import Path

import click

from soda_state.cli.session import EXIT_REFUSED, complain
from soda_state.errors import Failed

_VERSION = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("merge-driver", short_help="Merge a tracker file by field; git runs this.")
@click.argument("base", type=_VERSION)
@click.argument("ours", type=_VERSION)
@click.argument("theirs", type=_VERSION)
@click.argument("path", type=click.Path(path_type=Path), default="issues.jsonl")
def tracker_merge_driver(base: Path, ours: Path, theirs: Path, path: Path) -> None:
    """Merge three versions of the tracker file PATH by field, leaving the result in OURS.

    Git runs this once `soda-state tracker install-driver` has been run. Where it cannot merge, it
    leaves git's usual conflict markers and exits with 1.
    """
    from soda_state.system import processes
    from soda_state.trackers.sudocode.merge.git_driver import merge_file

    try:
        merged = merge_file(path, base.read_bytes(), ours.read_bytes(), theirs.read_bytes())
    except Failed as error:
        complain("error", error.message)
        labels = ["-L", "ours", "-L", "base", "-L", "theirs"]
        argv = ["git", "merge-file", *labels, "--", str(ours), str(base), str(theirs)]
        processes.run(argv, cwd=Path.cwd(), timeout_seconds=120)
        sys.exit(EXIT_REFUSED)
    ours.write_bytes(merged.content)
    for note in merged.notes:
        complain("warning", f"{path}: {note}")
