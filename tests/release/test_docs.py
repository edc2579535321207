"""The manual: its examples run, its links lead somewhere, and its reference is current."""

import re
import subprocess
import sys
from pkgutil import iter_modules
from typing import get_args

import pytest

import soda_state
from soda_state.admin.databases import FORMATS
from soda_state.commands.base import KINDS
from soda_state.errors import Code
from tests.support import ROOT, git
from tools import reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNERS = {"sh": ["bash", "-euo", "pipefail"], "python": [sys.executable]}


TUTORIAL = ROOT / "docs" / "tutorial.md"


def examples(page):
    block = re.compile(r"^(<!-- not run -->\n)?```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [(lang, code) for skip, lang, code in block.findall(page.read_text()) if not skip]


def name(page):
    return page.name


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != TUTORIAL and examples(page)], ids=name
)
def test_examples_run(page, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("SODA_TRACKER", "sudocode")
    for number, (language, code) in enumerate(examples(page)):
        script = tmp_path / f"example_{number}"
        script.write_text(code)
        done = subprocess.run(
            [*RUNNERS[language], script],
            cwd=repo,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"


@pytest.mark.slow
def test_the_tutorial_leads_to_a_landed_milestone(tmp_path):
    script = "".join(code for _, code in examples(TUTORIAL))
    done = subprocess.run(
        [*RUNNERS["sh"], "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Refused, as it should be" in done.stdout and "ImportError" in done.stderr
    landed = git(tmp_path / "shop", "log", "--first-parent", "--format=%(trailers:key=Task)")
    assert len(landed.split()) == 2 * 3


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run `make docs`"


def test_every_error_code_is_explained():
    table = (ROOT / "docs" / "using.md").read_text().partition("## Error codes")[2]
    explained = set(re.findall(r"^\| `(\w+)` \|", table.partition("\n## ")[0], re.MULTILINE))
    assert explained == set(get_args(Code))


def test_every_event_and_kind_that_a_page_names_exists():
    source = "".join(path.read_text() for path in (ROOT / "soda_state").rglob("*.py"))
    known = set(re.findall(r'"([a-z]+\.[a-z_]+)"', source))
    known |= {"command.rejected", "command.failed"}  # These are named after a receipt's status.
    logged = re.findall(r'\.(?:info|warning|error)\(\s*"([a-z]+)\.', source)
    nouns = "|".join({*logged, *(kind.partition(".")[0] for kind in KINDS)})
    pattern = rf"`((?:{nouns})\.(?!py`|db`|md`|json`|toml`|lock`)[a-z_]+)`"
    named = {(page.name, name) for page in PAGES for name in re.findall(pattern, page.read_text())}
    assert ("using.md", "command.repeated") in named
    assert sorted((page, name) for page, name in named if name not in known) == []


def test_the_architecture_names_every_package_and_the_present_formats():
    page = (ROOT / "docs" / "architecture.md").read_text()
    named = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)))
    assert {found.name for found in iter_modules(soda_state.__path__)} - {*named} == {"__main__"}
    for store, number in FORMATS.items():
        assert re.search(rf"^\| `{store}` \|.*\| {number} \|$", page, re.MULTILINE), store
