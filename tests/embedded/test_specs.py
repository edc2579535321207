"""Specs, and links between any two entities."""

from soda_state.commands import (
    CommentOnSpec,
    CreateSpec,
    LinkTasks,
    ListSpecs,
    ReadTaskHistory,
    ShowSpec,
    UnlinkTasks,
    UpdateSpec,
    UpdateTask,
    UseTracker,
)
from tests.embedded.helpers import create, records, show
from tests.support import refused


def links(entity):
    return sorted(link.as_text() for link in entity.links)


def test_specs_are_created_changed_filtered_and_archived(soda, folder):
    def listed(**filters):
        return [spec.title for spec in soda.call(ListSpecs(**filters)).specs]

    top = soda.call(CreateSpec("Auth", "Log in by OAuth", "architecture", tags=["core"])).id
    part = soda.call(CreateSpec("Tokens", parent=top, priority=0)).id
    assert (folder / records(folder / "specs.jsonl")[top]["file_path"]).is_file()
    assert listed() == ["Tokens", "Auth"]
    assert listed(limit=1, offset=1) == listed(text="oauth LOG") == ["Auth"]
    assert listed(tags=["core"]) == listed(spec_type="architecture") == ["Auth"]
    assert listed(parent=top) == [child.title for child in soda.call(ShowSpec(top)).children]
    changed = soda.call(UpdateSpec(top, content="", spec_type="", tags=[""], archived=True))
    assert (changed.content, changed.spec_type, changed.tags) == ("", None, [])
    assert (listed(), listed(archived=True)) == (["Tokens"], ["Auth"])
    assert records(folder / "specs.jsonl")[top]["archived_at"]
    assert soda.call(UpdateSpec(part, parent="")).parent is None
    assert soda.call(ReadTaskHistory(part)).events[-1].old == {"parent": top}


def test_what_makes_no_sense_is_refused(soda, folder):
    top = soda.call(CreateSpec("Top")).id
    part = soda.call(CreateSpec("Part", parent=top)).id
    task = create(soda)
    soda.call(LinkTasks(top, "blocks", part))
    before = (folder / "specs.jsonl").read_bytes()
    for command in (UpdateSpec(top, parent=part), LinkTasks(top, "depends_on", part)):
        with refused("invalid", "cycle"):
            soda.call(command)
    with refused("invalid", "nothing to change"):
        soda.call(UpdateSpec(top))
    unknown = (ShowSpec(task), CreateSpec("X", parent=task), LinkTasks(top, "related", "s-none"))
    for request in (*unknown, CommentOnSpec(top, "Hm", task_id=part)):
        with refused("not_found"):
            soda.call(request)
    assert (folder / "specs.jsonl").read_bytes() == before
    soda.call(UseTracker("trace"))
    with refused("unsupported"):
        soda.call(ListSpecs())


def test_comments_on_a_spec_go_where_sudocode_keeps_them(soda, folder):
    spec, task = soda.call(CreateSpec("Auth")).id, create(soda)
    soda.call(CommentOnSpec(spec, "From the work", task_id=task))
    soda.call(CommentOnSpec(spec, "From nowhere"))
    comments = soda.call(ShowSpec(spec)).comments
    assert [comment.text for comment in comments] == ["From the work", "From nowhere"]
    assert show(soda, task).comments == []
    (given,) = records(folder / "issues.jsonl")[task]["feedback"]
    assert (given["from_id"], given["to_id"]) == (task, spec)
    (link,) = records(folder / "specs.jsonl")[spec]["external_links"]
    assert link["metadata"]["comments"][0]["content"] == "From nowhere"


def test_references_become_links_once(soda):
    spec, other = soda.call(CreateSpec("Auth")).id, create(soda)
    text = f"See [[@{spec}|the spec]], [[i-none]] and [[{other}]]{{ type: depends-on }}."
    task = create(soda, description=text)
    assert links(show(soda, task)) == [f"{task} depends_on {other}", f"{task} references {spec}"]
    with refused("invalid", "cycle"):
        soda.call(UpdateTask(other, description=f"[[{task}]]{{ depends-on }}"))
    soda.call(UnlinkTasks(task, "depends_on", other))
    soda.call(UpdateTask(task, description=f"{text} More."))
    assert links(show(soda, task)) == links(soda.call(ShowSpec(spec)))
