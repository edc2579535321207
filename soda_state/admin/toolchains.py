"""Proposing a setup and a check from the files that a project has committed."""

import json
import re
import shlex
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from soda_state.errors import Rejected

# The usual names of the extras, groups and requirements files that tests need.
_FOR_TESTS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = re.compile(
    r"(requirements/)?(requirements|base|(requirements[-_.])?(tests?|testing|dev)"
    r"|(tests?|dev)[-_]requirements|tests?/requirements)\.txt"
)
_PYTHON_TEST = re.compile(r"(.*/)?(test_[^/]*|tests?|[^/]*_test)\.py")
_NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}


class Proposal(NamedTuple):
    uses: str
    setup: str | None
    check: str


class _Files(NamedTuple):
    root: Path
    paths: Collection[str]

    def text(self, path: str) -> str:
        is_there = path in self.paths and (self.root / path).is_file()
        return (self.root / path).read_text("utf-8-sig", "replace") if is_there else ""

    def data(self, path: str) -> dict[str, Any]:
        text = self.text(path)
        try:
            data = tomllib.loads(text) if path.endswith(".toml") else json.loads(text or "{}")
        except ValueError as error:
            raise Rejected("bad_file", f"{self.root / path} cannot be read: {error}.") from None
        return data if isinstance(data, dict) else {}


def propose(root: Path, tracked: Collection[str]) -> list[Proposal]:
    """The likeliest comes first. A project in several languages gets one check for them all."""
    files = _Files(root, tracked)
    parts = [found for detect in (_python, _node, _cargo, _go) if (found := [*detect(files)])]
    # Each language's first proposal is tried with the others' first, and then its last with theirs.
    joined = [_join([part[index] for part in parts]) for index in (0, -1) if parts]
    makefile = "".join(map(files.text, ("GNUmakefile", "Makefile", "makefile")))
    if goal := next(
        (g for g in ("test", "check") if re.search(rf"(?m)^{g} *:(?!=)", makefile)), ""
    ):
        joined.append(Proposal("make", None, f"make {goal}"))
    return list(dict.fromkeys(joined))


def _join(parts: list[Proposal]) -> Proposal:
    uses, setups, checks = zip(*parts, strict=True)
    return Proposal(", ".join(uses), " && ".join(filter(None, setups)) or None, " && ".join(checks))


def _python(files: _Files) -> Iterator[Proposal]:
    tests = sorted(filter(_PYTHON_TEST.fullmatch, files.paths))
    if not tests:
        return
    data = files.data("pyproject.toml")
    extras = [
        n for n in _FOR_TESTS if n in data.get("project", {}).get("optional-dependencies", {})
    ]
    groups = [name for name in _FOR_TESTS if name in data.get("dependency-groups", {})]
    runner = _unittest_runner(files, tests) or "pytest"
    if "uv.lock" in files.paths:
        options = [*(f"--extra {name}" for name in extras), *(f"--group {n}" for n in groups)]
        if "workspace" in data.get("tool", {}).get("uv", {}):
            options.append("--all-packages")
        lacks_runner = runner == "pytest" and 'name = "pytest"' not in files.text("uv.lock")
        run = "uv run --no-sync --with pytest" if lacks_runner else "uv run --no-sync"
        yield Proposal("uv", " ".join(["uv sync --locked", *options]), f"{run} python -m {runner}")
        return

    wanted = [f"-r {path}" for path in sorted(filter(_REQUIREMENTS.fullmatch, files.paths))]
    if "setup.py" in files.paths or data.keys() & {"project", "build-system"}:
        older = files.text("setup.py") + files.text("setup.cfg")
        if "extras_require" in older:  # Pip only warns of an extra that the project lacks.
            extras = [name for name in _FOR_TESTS if re.search(rf"""\b{name}["']? *[:=]""", older)]
        wanted.append(f"-e '.[{','.join(extras)}]'" if extras else "-e .")
    elif not wanted and "package.json" in files.paths:
        return  # These tests belong to a helper script, and are not the project's.
    wanted += [f"--group {name}" for name in groups]
    wanted += ["pytest"] if runner == "pytest" else []
    if not wanted:
        yield Proposal("Python", None, f"python3 -m {runner}")
        return
    install = ".venv/bin/python -m pip install --quiet"
    steps = [
        "python3 -m venv --clear .venv",
        "echo '*' > .venv/.gitignore",
        *([f"{install} 'pip>=25.1'"] if groups else []),
        " ".join([install, *wanted]),
    ]
    yield Proposal("pip", " && ".join(steps), f".venv/bin/python -m {runner}")


def _unittest_runner(files: _Files, tests: list[str]) -> str | None:
    """Unittest passes in silence over tests that it does not find, so it must find them all."""
    folders = {PurePosixPath(path).parent for path in tests}
    if len(folders) > 1 or not all(PurePosixPath(path).name.startswith("test") for path in tests):
        return None
    for text in map(files.text, tests):
        if "TestCase" not in text or re.search(r"(?m)pytest|^def test", text):
            return None
    (folder,) = folders
    top = " -t ." if f"{folder}/__init__.py" in files.paths else ""
    return f"unittest discover -s {shlex.quote(str(folder))}{top}"


def _node(files: _Files) -> Iterator[Proposal]:
    package = files.data("package.json")
    scripts = package.get("scripts") or {}
    if not scripts.get("test") or "no test specified" in scripts["test"]:
        return
    named, _, version = str(package.get("packageManager", "")).partition("@")
    locked = [tool for name, tool in _NODE_LOCKS.items() if name in files.paths]
    tool = named if named in _NODE_LOCKS.values() else next(iter(locked), "npm")
    is_berry = ".yarnrc.yml" in files.paths or version[:2] not in ("", "1.")
    # Neither form writes a lock file, which would change the tree that is checked.
    with_lock, without_lock = {
        "npm": ("ci", "install --no-package-lock"),
        "pnpm": ("install --frozen-lockfile", "install --no-lockfile"),
        "yarn": ("install --immutable", "install --no-immutable")
        if is_berry
        else ("install --frozen-lockfile", "install --no-lockfile"),
    }[tool]
    # With CI set, installers ask no questions, and test runners do not watch for changes.
    setup = f"CI=true {tool} {with_lock if tool in locked else without_lock}"
    # An install runs these scripts, which often build. It is not repeated for a change to the
    # source, so without them the tests would pass on what an earlier tree built.
    steps = [f"run {name}" for name in ("install", "postinstall", "prepare") if name in scripts]
    for build in ([], ["run build"]) if "build" in scripts else ([],):
        check = " && ".join(f"CI=true {tool} {step}" for step in (*steps, *build, "test"))
        yield Proposal(tool, setup, check)


def _cargo(files: _Files) -> Iterator[Proposal]:
    if "Cargo.toml" in files.paths:
        locked = " --locked" if "Cargo.lock" in files.paths else ""
        yield Proposal("Cargo", None, f"cargo test --workspace{locked}")


def _go(files: _Files) -> Iterator[Proposal]:
    if "go.mod" in files.paths:
        yield Proposal("Go", None, "go test ./...")
