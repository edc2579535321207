"""Changes that could weaken the check. Some need a person's review, and the rest are reported."""

import posixpath
import re
import shlex
from collections.abc import Iterator

import msgspec

from soda_state.git.checkout import HEADS, Checkout, refusal_over
from soda_state.git.status import NO_FILE, Change, TreeEntry
from soda_state.landing.brought import read_blobs
from soda_state.landing.recipes import Recipes
from soda_state.landing.unwanted import matches
from soda_state.settings import TEAM_FILE, Settings

# After one of these words, the next that is no option is itself a program or a script.
_RUNS_NEXT_WORD = re.compile(
    r"(ba|da|k|z)?sh|(python|pypy)[\d.]*|node|deno|bun|tsx|ts-node|ruby|perl|php|pwsh|run|\.|source"
    r"|exec|env|time|timeout|nice|nohup|xvfb-run|if|then|elif|else|while|until|do|[!{]"
)
_OPTION_OR_ASSIGNMENT = re.compile(r"-.*|\w+=.*|[\d.]*\d[smh]?", re.DOTALL)
_TOP = re.compile(r"^\$\{?(SODA_WORKTREE|SODA_MAIN_CHECKOUT|PWD)\}?(/|$)")

_RUNNER_FILE = re.compile(
    r"(^|/)((GNU)?[Mm]akefile|\.?[Jj]ustfile|Taskfile\.ya?ml|Rakefile|\.?pytest\.(ini|toml)"
    r"|tox\.(ini|toml)|noxfile\.py|conftest\.py|\.coveragerc|\.mocharc\.\w+|\.rspec|karma\.conf\.\w+"
    r"|(jest|vitest|ava|playwright|cypress)\.(config|workspace)\.\w+|phpunit\.xml(\.dist)?"
    r"|\.config/nextest\.toml|\.cargo/config(\.toml)?)$"
)
# In these files only some sections, or for package.json some keys, say how the tests run.
_RUNNER_SECTIONS = {
    "pyproject.toml": rb"tool\.(pytest|tox|coverage|poe|pdm\.scripts|hatch\.envs)",
    "setup.cfg": rb"tool:pytest|tox|coverage",
    "Cargo.toml": rb"test\]|lib\]|profile\.test",
}
_RUNNER_KEYS = ("scripts", "jest", "mocha", "ava")

_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|cs|php|swift|exs?|cc?|cpp|sh|bats)$")
_TEST_PATH = re.compile(
    r"(^|/)(tests?|__tests__|spec)/|(^|/)tests?[_.-][^/]*$|([_.-](test|spec)|Tests?)\.\w+$"
)
_TEST = re.compile(
    rb"^[ \t]*((async )?def test|func Test|#\[(\w+::)?test\b|@Test\b|(it|test)(\.each)?[( ])",
    re.MULTILINE,
)


def protected(
    repository: Checkout, target: str, changes: list[Change], settings: Settings
) -> list[str]:
    """The changed paths that only a person may approve."""
    if settings.protected_paths == []:
        return []
    patterns = [TEAM_FILE, *(settings.protected_paths or ())]
    check = settings.check_command or ""
    recipes = Recipes(repository, HEADS + target, check)
    # A recipe often runs a file of tests by name, and adding to that is everyday work.
    scripts = set(scripts_run_by(check)) | {
        path
        for line, folder in recipes.lines
        for path in scripts_run_by(line, folder)
        if path.endswith(".sh") or not _may_hold_tests(path)
    }
    with_recipes = recipes.changed_by(changes)
    return [
        change.path
        for change in changes
        if matches(change.path, patterns)
        or change.path in with_recipes
        or (change.path in scripts and change.old.is_file)
    ]


def scripts_run_by(line: str, folder: str = "") -> Iterator[str]:
    """The words that a shell line runs as programs or scripts, as paths from the tree's top."""
    lexer = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars="();&|<>\n`")
    lexer.whitespace_split, lexer.whitespace, lexer.commenters = True, " \t\r", ""
    try:
        words = list(lexer)
    except ValueError:  # A quote is left open, as in a comment or a here-document.
        words = line.split()
    is_run, previous, folders = True, "", {"", folder}
    for word in words:
        paths = {posixpath.normpath(posixpath.join(one, _TOP.sub("", word))) for one in folders}
        if not word.strip("();&|\n`"):
            is_run = True
        elif previous == "cd":
            folders |= paths
        elif is_run and re.fullmatch(r"-\w*c", previous):
            for one in folders:
                yield from scripts_run_by(word, one)
        elif _RUNS_NEXT_WORD.fullmatch(posixpath.basename(word)) and (is_run or word == "run"):
            is_run = True
        elif is_run and word != "<" and not _OPTION_OR_ASSIGNMENT.fullmatch(word):
            yield from paths
            if previous == "-m":
                yield from (path.replace(".", "/") + ".py" for path in paths)
            # The word after an option may be its value, with the script still to come.
            is_run = previous.startswith("-") and previous != "-m" and "." not in word
        previous = word


def to_the_tests(repository: Checkout, changes: list[Change]) -> list[str]:
    """How the changes delete tests or alter how they run, in words that follow "it"."""
    tests = [change for change in changes if _may_hold_tests(change.path)]
    if not any(change.old.is_file for change in tests):
        tests = []
    shared = [
        change
        for change in changes
        if posixpath.basename(change.path) in (*_RUNNER_SECTIONS, "package.json")
        if change.old.mode != NO_FILE
    ]
    blobs = read_blobs(repository, [entry for change in (*tests, *shared) for entry in change])

    def count(entry: TreeEntry) -> int:
        """A file of tests in a style that is not known here counts as one test."""
        content = blobs.get(entry.object, b"")
        return len(_TEST.findall(content)) or int(bool(content and _TEST_PATH.search(entry.path)))

    def settings_in(entry: TreeEntry) -> object:
        return _runner_settings(posixpath.basename(entry.path), blobs.get(entry.object, b""))

    risks, lost = [], {change.path: count(change.old) - count(change.new) for change in tests}
    if sum(lost.values()) > 0:  # Tests that only moved to another file cancel out.
        risks.append(f"deletes tests from {refusal_over(p for p in lost if lost[p] > 0)[0]}")
    runners = [change.path for change in changes if _RUNNER_FILE.search(change.path)]
    runners += [one.path for one in shared if settings_in(one.old) != settings_in(one.new)]
    if runners:
        risks.append(f"changes how the tests run, in {refusal_over(runners)[0]}")
    return risks


def _may_hold_tests(path: str) -> bool:
    """Rust keeps its unit tests beside the code."""
    return path.endswith(".rs") or bool(_CODE.search(path) and _TEST_PATH.search(path))


def _runner_settings(name: str, content: bytes) -> object:
    if name in _RUNNER_SECTIONS:
        sections = re.split(rb"(?m)^\[+", content)
        return [one.split() for one in sections if re.match(_RUNNER_SECTIONS[name], one)]
    try:
        package = msgspec.json.decode(content or b"{}", type=dict)
    except msgspec.DecodeError:
        return content
    return [package.get(key) for key in _RUNNER_KEYS]
