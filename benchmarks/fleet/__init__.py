"""A fleet's real work, beside a `flock` around each file, stock Huey and any earlier release."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import Row


def run(names: Sequence[str], baseline: Path | None) -> Iterator[Row]:
    """The named groups of rows, or all. The name `quick` makes each small, to try it out."""
    from benchmarks.fleet.rows import GROUPS
    from benchmarks.fleet.trials import open_trials

    chosen = [name for name in names if name != "quick"] or list(GROUPS)
    if unknown := [name for name in chosen if name not in GROUPS]:
        raise SystemExit(f"fleet has no {unknown[0]!r}. It has: {', '.join(GROUPS)}, and quick.")
    with open_trials(baseline, is_quick="quick" in names) as trials:
        for name in chosen:
            for row in GROUPS[name](trials):
                yield row._replace(met=None) if trials.is_quick else row
