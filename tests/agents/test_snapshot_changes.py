from soda_state.commands import (
    AddInput,
    AppendMemory,
    ClaimTask,
    CloseTask,
    ConsumeInputs,
    CreateTask,
    ReadSnapshot,
)
from tests.support import project_of, refused
from tests.tasks.fixtures import embedded  # noqa: F401


def changes(soda, actor="ann", **fields):
    return soda.call(ReadSnapshot(changes=True, **fields), actor=actor).as_text()


def test_each_actor_is_shown_what_changed_since_it_last_looked(embedded, soda):  # noqa: F811
    done, taken, _ = (soda.call(CreateTask(title)).id for title in ("Done", "Taken", "Untouched"))
    soda.call(AppendMemory("An old note"))
    comment = soda.call(AddInput("Hurry up"))
    soda.call(ReadSnapshot(), actor="ann")
    assert changes(soda) == "# Changes since your last snapshot\n\nNone.\n"

    soda.call(CloseTask(done))
    soda.call(ClaimTask(taken), actor="bob")
    soda.call(AppendMemory("A new note"))
    soda.call(ConsumeInputs([comment.id]))
    new, _, gone = changes(soda).partition("## No longer in ")
    assert f"## Closed tasks\n- {done} " in new and f"## Active tasks\n- {taken} " in new
    assert "## Memory\n> A new note\n" in new
    assert "Untouched" not in new and "old note" not in new
    assert gone.startswith("Pending input\n") and gone.endswith("Hurry up\n")

    assert changes(soda).endswith("None.\n")
    assert changes(soda, "bob") == soda.call(ReadSnapshot(), actor="bob").as_text()


def test_changes_keep_within_their_size_and_need_an_actor(embedded, soda, repo):  # noqa: F811
    changes(soda)
    soda.call(AppendMemory("".join(f"Note {n} {'x' * 400}\n" for n in range(50))))
    text = changes(soda, max_bytes=1500)
    assert len(text.encode()) <= 1500 and "Note 49" in text and "## Left out" in text

    [seen] = (project_of(repo).runtime / "seen").iterdir()
    seen.write_text("damaged")
    assert changes(soda).startswith("# Project snapshot")
    soda.actor = None
    with refused("invalid", "Give an actor"):
        changes(soda, None)
