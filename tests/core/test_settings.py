import pytest

from soda_state.commands import ChangeSetting, ListSettings
from tests.support import project_of, refused


def values(soda):
    return {setting.name: setting.value for setting in soda.call(ListSettings()).settings}


def test_a_setting_is_changed_and_put_back(soda):
    defaults = values(soda)
    assert soda.call(ChangeSetting("retention_days", "7")).value == 7
    assert soda.call(ChangeSetting("tracker_dialect", "Early")).value == "early"
    assert values(soda) == {**defaults, "retention_days": 7, "tracker_dialect": "early"}
    assert soda.call(ChangeSetting("retention_days")).value == defaults["retention_days"]


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("retention_day", 1, "Did you mean 'retention_days'"),
        ("retention_day", None, "Did you mean 'retention_days'"),
        ("retention_days", "soon", "'retention_days'"),
        ("retention_days", -1, "'retention_days'"),
    ],
)
def test_a_bad_setting_changes_nothing(soda, repo, name, value, said):
    with refused("invalid", said):
        soda.call(ChangeSetting(name, value))
    assert not project_of(repo).settings_file.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_written_by_hand_is_read(soda, repo, encoding):
    project_of(repo).settings_file.write_text('{\r\n  "retention_days": 3\r\n}\r\n', encoding)
    assert values(soda)["retention_days"] == 3


@pytest.mark.parametrize("text", ['{"retention_days": 3,}', "[]", '{"retension_days": 3}'])
def test_a_broken_file_is_named(soda, repo, text):
    values(soda)
    project_of(repo).settings_file.write_text(text)
    with refused("bad_file", "settings.json"):
        values(soda)


def test_a_comment_is_named_with_its_line(soda, repo):
    values(soda)
    project_of(repo).settings_file.write_text('\n{\n  // A week.\n  "retention_days": 7\n}\n')
    with refused("bad_file", "line 3 is not JSON, which has no comments"):
        values(soda)


def test_a_bad_value_can_be_mended_by_a_command(client, repo):
    project_of(repo).settings_file.write_text('{"retention_days": "soon"}')
    client.call(ChangeSetting("retention_days", 3))
    assert values(client)["retention_days"] == 3


@pytest.mark.parametrize(("text", "value"), [("yes", True), ("no", False), ("true", True)])
def test_a_truth_value_is_taken_as_it_is_printed(soda, text, value):
    assert soda.call(ChangeSetting("require_review", text)).value is value
