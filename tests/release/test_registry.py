"""What adding a command must not forget."""

import pytest

from soda_state import commands
from soda_state.client.local import CHANGE_NO_TASK
from soda_state.commands.base import KINDS, result_type
from soda_state.commands.fields import fields_of
from soda_state.core.registry import Effect, handler_of
from tools.reference import results_within

COMMON_FLAGS = {"id", "actor", "timeout", "json", "no_wait", "help"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_has_a_handler_and_words_for_people(kind):
    request = KINDS[kind]
    assert callable(handler_of(request).function)
    assert vars(request).get("__doc__")
    assert not COMMON_FLAGS & set(request.__struct_fields__)
    if not request.internal:
        assert all(field.description for field in fields_of(request))
        for public in (request, *results_within(result_type(request))):
            assert getattr(commands, public.__name__) is public


def test_a_command_on_tasks_says_which_tracker_its_caller_would_choose():
    """Without that, a project's first such command would choose by the worker's environment."""
    on_tasks = [one for one in KINDS.values() if handler_of(one).effect is Effect.TRACKER]
    assert commands.CreateTask in on_tasks
    assert [one.kind for one in on_tasks if "tracker" not in one.origin] == []


def test_a_command_that_changes_no_task_does_not_wait_for_a_merge_under_trace():
    asking = [one for one in KINDS.values() if "tracker" in one.origin]
    in_database = {one.kind for one in asking if handler_of(one).effect is Effect.DATABASE}
    assert in_database | {"task.renew"} == set(CHANGE_NO_TASK)
