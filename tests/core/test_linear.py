"""Whatever reads outside text takes steps in proportion to its length. No clock is read."""

import ast
import os
import re
import sys
from collections import defaultdict
from contextlib import suppress
from importlib import import_module
from random import Random

import pytest

from soda_state import commands as c
from soda_state.client.json_lines import read_request
from soda_state.errors import Rejected
from soda_state.render.pinned import split_pinned
from soda_state.search import text as search_text
from soda_state.trackers import beads
from soda_state.trackers.merge_jsonl import merge_jsonl
from soda_state.trackers.sudocode import gitignore, jsonl_file, references
from soda_state.trackers.sudocode.entity import Entity
from soda_state.trackers.sudocode.markdown.frontmatter import PageError
from soda_state.trackers.sudocode.markdown.pages import Page
from tests.core.backtracking import pumped, strain
from tests.support import ROOT, cli

SEED = int(os.environ.get("SODA_FUZZ_SEED", 0))
METHODS = ("match", "fullmatch", "search", "sub", "split", "findall", "finditer")
PAGE = """---
id: i-1
# A comment
title: "A title"
status: open # for now
tags: [a, b]
description: |
  Some words
relationships:
  - to_id: i-2
    relationship_type: blocks
---
# Heading
```
code
```
[[i-2|shown]]{ blocks }
"""
LINE = '{"id": "i-1", "title": "t", "tags": ["a", "b"], "relationships": [{"to": "i-2"}]}\n'
ENVELOPE = '{"kind": "task.create", "args": {"title": "t", "priority": "1", "tags": ["a", 2]}}'


def read_page(text):
    with suppress(PageError):
        Page(text.encode(), "issue").as_new(Entity("i-1", "issue"), "i-1.md")


def read_jsonl(text):
    jsonl_file.parse("issues.jsonl", "issue", text.encode())


def read_beads(text):
    with suppress(Rejected):
        beads.read_export(text, defaultdict(list))


PARSERS = {
    "page": (PAGE, read_page),
    "references": (PAGE, references.edges_in),
    "notes": (PAGE, lambda text: list(search_text.notes(text))),
    "pinned": ("## Pinned\nnote\n```\n# code\n```\n# Rest\n", split_pinned),
    "beads": (LINE, read_beads),
    "query": ('login "two words" auth* 登录', search_text.phrases),
    "excerpt": ("one \x01two\x02\nthree\n", search_text.excerpt),
    "jsonl": (LINE, read_jsonl),
    "merge": (LINE, lambda text: merge_jsonl(LINE.encode(), text.encode(), b"")),
    "gitignore": ("a\nissues/\n", lambda t: gitignore.for_mode(t.encode(), is_markdown_first=True)),
    "envelope": (ENVELOPE, lambda text: read_request(text.encode())),
}


def our_patterns():
    """Each constant regular expression in the source, with each way in which it is used."""
    for path in sorted((ROOT / "soda_state").rglob("*.py")):
        source, name = path.read_text(), ".".join(path.relative_to(ROOT).with_suffix("").parts)
        if not re.search(r"^ *import re$", source, re.MULTILINE):
            continue
        for variable, value in vars(import_module(name)).items():
            used = re.findall(rf"\b{variable}\.({'|'.join(METHODS)})\b", source) or ["search"]
            for pattern in value if isinstance(value, tuple) else [value]:
                if isinstance(pattern, re.Pattern):
                    yield from ((name, pattern, method) for method in sorted({*used}))
        for call in ast.walk(ast.parse(source)):
            match call:
                case ast.Call(ast.Attribute(ast.Name("re"), method), [ast.Constant(text), *_]):
                    flags = sum({*map(re.RegexFlag.__members__.get, attributes_in(call))} - {None})
                    if method in METHODS:
                        yield name, re.compile(text, flags), method


def attributes_in(call):
    return (node.attr for node in ast.walk(call) if isinstance(node, ast.Attribute))


def lines_run(parse, text):
    count, earlier = 0, sys.gettrace()

    def trace(frame, event, arg):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        parse(text)
    finally:
        sys.settrace(earlier)
    return count


def test_no_regular_expression_backtracks_more_than_its_text_is_long():
    found = list(our_patterns())
    assert len(found) > 30
    strained = {
        (name, pattern.pattern): text
        for name, pattern, method in found
        if (text := strain(pattern, method, Random(SEED)))
    }
    assert strained == {}


@pytest.mark.parametrize(
    ("pattern", "method"),
    [(r"(^|\s+)#.*", "sub"), (r"(\w[^:]*?)\s*:(.*)", "fullmatch"), (r"(?m)^\s*name = ", "search")],
)
def test_a_quadratic_regular_expression_would_be_found(pattern, method):
    assert strain(re.compile(pattern), method, Random(0))


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_runs_lines_in_proportion_to_its_text(name):
    (example, parse), random = PARSERS[name], Random(SEED)
    lines = example.splitlines(keepends=True)
    texts = [pumped(random, example) for _ in range(30)]
    texts += [
        lambda count, n=n: "".join([*lines[:n], lines[n] * count, *lines[n + 1 :]])
        for n in range(len(lines))
    ]
    texts.append(lambda count: "---\n" + "".join(f"key{n}: value\n" for n in range(count)))
    for text_of in texts:
        parse(text_of(100))  # Imports and caches come first.
        few, more, most = (lines_run(parse, text_of(count)) for count in (100, 200, 400))
        assert most - more <= 2.8 * max(more - few, 1000), text_of(2)


@pytest.mark.parametrize("value", ["1:" * 99 + "1", f'!!int "{"1: " * 99}1"'], ids=["bare", "tag"])
def test_numbers_that_yaml_reads_in_quadratic_time_are_refused(value):
    with pytest.raises(PageError, match="a number that is too long"):
        Page(f"---\nfeedback: {value}\n---\n".encode(), "issue").values(Entity("i-1", "issue"))


@pytest.mark.parametrize("level", ["[*a{0}, *a{0}]", "{{<<: [*a{0}, *a{0}]}}"])
def test_a_plan_whose_aliases_double_at_each_level_is_refused(repo, level):
    levels = "".join(f"- &a{n + 1} {level.format(n)}\n" for n in range(50))
    (repo / "plan.yaml").write_text("- &a0 {key: a, title: a}\n" + levels)
    assert "aliases included" in cli(repo, "task", "plan", "plan.yaml", status=1).stderr


def test_reading_a_parents_children_takes_linear_work(client):
    client.call(c.UseTracker("sudocode"))
    root, work = client.call(c.CreateTask("Root")).id, []
    children = [c.PlannedTask("Child", key=str(n), parent=root) for n in range(50)]
    for _ in range(3):
        client.call(c.PlanTasks(children))
        client.call(c.ReadWorkState(root))  # The first read may look at the files too.
        work.append(lines_run(client.call, c.ReadWorkState(root)))
    assert work[2] < 3.5 * work[0]
