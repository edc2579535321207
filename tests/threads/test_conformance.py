import asyncio

from langgraph.checkpoint.conformance import checkpointer_test, validate

from soda_state import SodaSaver


def test_all_81_conformance_tests_pass(repo):
    @checkpointer_test(name="SodaSaver")
    async def saver():
        async with SodaSaver.open(repo) as saver:
            yield saver

    results = asyncio.run(validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    # The suite reports success even when it skipped a capability.
    assert sum(result.tests_passed for result in results) == 81
