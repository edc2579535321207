"""`init`, on small stand-ins for real projects, with the real tools and no network."""

import json
import os
import shutil
import subprocess
import tomllib
import zipfile
from pathlib import Path

import pytest

from soda_state.admin.toolchains import propose
from tests.git.helpers import commit, write
from tests.support import cli, git, refused

pytestmark = pytest.mark.slow

RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")

# Like hatch-vcs, this build backend generates a file that git ignores.
BACKEND = """
import pathlib, tomllib, zipfile

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    pathlib.Path("src/shop/_version.py").write_text("VERSION = 1")
    needs = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]["dependencies"]
    about = "Metadata-Version: 2.1\\nName: shop\\nVersion: 1\\n"
    about += "".join(f"Requires-Dist: {name}\\n" for name in needs)
    with zipfile.ZipFile(f"{wheel_directory}/shop-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shop.pth", str(pathlib.Path("src").resolve()))
        wheel.writestr("shop-1.dist-info/METADATA", about)
        wheel.writestr("shop-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("shop-1.dist-info/RECORD", "")
    return "shop-1-py3-none-any.whl"
"""
PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "shop"
version = "1"
requires-python = ">=3.11"
dependencies = [{}]
"""
PYTHON = {
    ".gitignore": "_version.py\n",
    "backend.py": BACKEND,
    "pyproject.toml": PYPROJECT.format(""),
    "src/shop/__init__.py": "from shop._version import VERSION\nPRICE = 3\n",
    "tests/test_shop.py": "import unittest, shop\nclass Test(unittest.TestCase):\n"
    "    def test_price(self): assert shop.PRICE == 3\n",
}
PYTHON_USE = {"src/shop/__init__.py": "from tea import PRICE\n"}
PYTHON_NEED = {"pyproject.toml": PYPROJECT.format('"tea"')}

PACKAGE = {"name": "shop", "version": "1.0.0", "scripts": {"test": "node test.js"}}
NODE = {
    ".gitignore": "node_modules/\n",
    "package.json": json.dumps(PACKAGE),
    "index.js": "exports.price = 3",
    "test.js": "require('assert').equal(require('./index').price, 3)",
    "vendor/tea/package.json": '{"name": "tea", "version": "1.0.0"}',
    "vendor/tea/index.js": "exports.price = 3",
}
NODE_USE = {"index.js": "exports.price = require('tea').price"}
NODE_NEED = {"package.json": json.dumps(PACKAGE | {"dependencies": {"tea": "file:vendor/tea"}})}

CRATE = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
RUST_TEST = "#[test]\nfn price() { assert_eq!(PRICE, 3); }\n"
RUST = {
    ".gitignore": "/target\n",
    "Cargo.toml": f"{CRATE.format('shop')}[lib]\ndoctest = false\n",
    "src/lib.rs": f"pub const PRICE: u8 = 3;\n{RUST_TEST}",
}
RUST_USE = {"src/lib.rs": f"pub use tea::PRICE;\n{RUST_TEST}"}
RUST_NEED = {
    "Cargo.toml": RUST["Cargo.toml"] + '[dependencies]\ntea = { path = "tea" }\n',
    "tea/Cargo.toml": f"{CRATE.format('tea')}[lib]\ndoctest = false\ntest = false\n",
    "tea/src/lib.rs": "pub const PRICE: u8 = 3;\n",
}

# The files; a change that uses a dependency; one that declares it; and what updates the lock file.
STAND_INS = {
    "pip": (PYTHON, PYTHON_USE, PYTHON_NEED, "python3 --version"),
    "uv": (PYTHON, PYTHON_USE, PYTHON_NEED, "uv lock"),
    "npm": (NODE, NODE_USE, NODE_NEED, "npm install --package-lock-only"),
    "pnpm": (NODE, NODE_USE, NODE_NEED, "pnpm install --lockfile-only --no-frozen-lockfile"),
    "Cargo": (RUST, RUST_USE, RUST_NEED, "cargo generate-lockfile"),
}
MAKE = {"Makefile": "test:\n\ttest ! -e bad\n"}


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """The installers reach no registry. Python's find one wheel, `tea`, in a folder."""
    (wheels := tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(wheels / "tea-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tea.py", "PRICE = 3\n")
        wheel.writestr("tea-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tea\nVersion: 1\n")
        wheel.writestr("tea-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tea-1.dist-info/RECORD", "")
    (config := tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{wheels}']\n")
    variables = {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_CONFIG_FILE": str(config),
        "UV_OFFLINE": "1",
        "npm_config_offline": "true",
        "npm_config_audit": "false",
        "npm_config_update_notifier": "false",
        "CARGO_NET_OFFLINE": "true",
        "RUSTUP_HOME": RUSTUP_HOME,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("tool", STAND_INS)
def test_init_alone_gives_a_check_that_can_be_trusted(team, repo, offline, tool):
    contents, use, need, lock = STAND_INS[tool]
    if not shutil.which(lock.split()[0]):
        pytest.skip(f"{tool} is not installed")
    write(repo, contents)
    subprocess.run(lock.split(), cwd=repo, check=True, capture_output=True)
    git(repo, "add", "--all")
    git(repo, "commit", "-m", "Add the project")
    assert f"From {tool}:" in cli(repo, "init", "--yes").stdout
    assert git(repo, "status", "--porcelain") == "" and "soda.toml" in team.landed()

    path = team.work("ann", use).path
    with refused("check_failed", "tea"):
        team.land("ann")
    write(path, need)
    subprocess.run(lock.split(), cwd=path, check=True, capture_output=True)
    assert team.land("ann").check.outcome == "passed"


@pytest.mark.parametrize(
    ("contents", "proposals"),
    [
        ({"go.mod": ""}, [(None, "go test ./...")]),
        ({"Makefile": "test := 1\ncheck: all\n"}, [(None, "make check")]),
        (
            NODE | {"yarn.lock": ""},
            [("CI=true yarn install --frozen-lockfile", "CI=true yarn test")],
        ),
        (
            NODE | {"yarn.lock": "", ".yarnrc.yml": "", "Cargo.toml": ""},
            [("CI=true yarn install --immutable", "CI=true yarn test && cargo test --workspace")],
        ),
        (
            {"package.json": '\ufeff{"scripts": {"test": "t", "build": "b"}}'},
            [
                ("CI=true npm install --no-package-lock", f"{first}CI=true npm test")
                for first in ("", "CI=true npm run build && ")
            ],
        ),
        (
            {"package.json": '{"scripts": {"test": "jest", "prepare": "tsc"}}'},
            [
                (
                    "CI=true npm install --no-package-lock",
                    "CI=true npm run prepare && CI=true npm test",
                )
            ],
        ),
        ({"package.json": '{"scripts": {"test": "echo no test specified; exit 1"}}'}, []),
        (
            {"uv.lock": "", "pyproject.toml": "dependency-groups.test = []", "a/test_a.py": ""},
            [("uv sync --locked --group test", "uv run --no-sync --with pytest python -m pytest")],
        ),
    ],
)
def test_the_proposal_follows_the_files(tmp_path, contents, proposals):
    write(tmp_path, contents)
    assert [(one.setup, one.check) for one in propose(tmp_path, contents)] == proposals


def test_a_proposal_that_fails_on_a_clean_tree_is_not_written(repo):
    commit(repo, {"Makefile": "test:\n\ttest -e local\n", ".gitignore": "local\n"})
    write(repo, {"local": ""})
    assert ".worktreeinclude" in cli(repo, "init", "--yes", status=1).stderr
    assert not (repo / "soda.toml").exists()


def test_a_later_proposal_is_tried_when_the_first_fails(repo):
    commit(repo, MAKE | {"test_a.py": "import os; os._exit(1)  # TestCase"})
    cli(repo, "init", "--yes")
    assert tomllib.loads((repo / "soda.toml").read_text()) == {"check_command": "make test"}


def test_it_asks_before_it_runs_and_before_it_commits(team, repo):
    assert "--check" in cli(repo, "init", "--yes", status=1).stderr
    commit(repo, MAKE)
    assert "--yes" in cli(repo, "init", status=1).stderr
    cli(repo, "init", stdin="y\nn\n")
    assert git(repo, "status", "--porcelain") == "?? soda.toml"
    git(repo, "clean", "--force")
    team.work("ann", {"bad": ""})
    with refused("check_failed"):
        team.land("ann")


def test_it_keeps_what_a_person_wrote(team, repo):
    commit(repo, MAKE | {"soda.toml": "# Ours\nmax_attempts = 7\n"})
    team.set(check_command="mine")
    line = "test \"$(echo 'a\\b')\""
    assert "settings set check_command" in cli(repo, "init", "-y", "--check", line).stderr
    text = git(repo, "show", "main:soda.toml")
    assert "# Ours" in text and tomllib.loads(text) == {"max_attempts": 7, "check_command": line}
    assert "up to date" in cli(repo, "init", "--yes").stdout
