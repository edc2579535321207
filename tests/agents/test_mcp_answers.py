"""Every answer keeps within its size, and the rest of it can be read."""

import json
import re

import pytest

from soda_state.commands.receipt import Problem, Receipt
from soda_state.mcp.answers import MAX_BYTES, Answers, ReadMore
from tests.agents.test_mcp import serve
from tests.support import project_of, refused

NEXT = r"read_more\(answer='(\w+)', offset=(\d+)\)"


def size_of(answer):
    return sum(len(part.text.encode()) for part in answer.content)


def read_on(answers, hint):
    whole = ""
    while found := re.search(NEXT, hint):
        page = answers.read_more(ReadMore(found[1], int(found[2])))
        assert size_of(page) <= MAX_BYTES
        text, _, hint = page.content[0].text.partition("\n[Cut at byte ")
        whole += text
    return whole


@pytest.mark.parametrize(
    "result",
    [
        {"id": "one", "text": "登录🚀\n" * 20_000},
        {"id": "one", "tasks": [{"title": f"part {n}", "text": "word " * 400} for n in range(300)]},
        {"id": "one", "numbers": list(range(50_000))},
        {"id": "one", "state": {f"key {n}": n for n in range(20_000)}},
    ],
)
def test_a_large_result_keeps_its_shape_and_can_be_read_whole(result):
    answers = Answers()
    answer = answers.of_receipt(Receipt(None, "any.kind", "applied", None, result, None))
    assert size_of(answer) <= MAX_BYTES
    assert answer.structured_content.keys() == {*result, "truncated"}
    assert answer.structured_content["id"] == "one"
    assert json.loads(read_on(answers, answer.structured_content["truncated"])) == result


def test_a_long_error_and_many_warnings_can_be_read_whole():
    answers, problem, warnings = Answers(), Problem("conflict", "é" * 50_000), ["Mind"] * 5000
    answer = answers.of_receipt(Receipt(None, None, "failed", None, None, problem, warnings))
    assert size_of(answer) <= MAX_BYTES
    start, _, hint = answer.content[0].text.partition("\n[Cut at byte ")
    assert start + read_on(answers, hint) == f"failed (conflict): {problem.message}"
    assert read_on(answers, answer.content[1].text).split() == warnings
    with refused("not_found", "Ask for it again"):
        answers.read_more(ReadMore("unknown"))


def test_read_more_is_a_tool(repo):
    project_of(repo).memory.write_text("note\n" * 5000 + "The end")

    async def work(agent):
        cut = (await agent.call_tool("memory_read", {})).structured_content
        name = re.search(NEXT, cut["truncated"])[1]
        return await agent.call_tool("read_more", {"answer": name, "offset": "20000"})

    assert "The end" in serve(repo, work).content[0].text
