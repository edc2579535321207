"""Making and looking at a `.sudocode/` folder without the code under test."""

import json
import shutil

from soda_state.commands import CreateTask, ListTasks, ShowTask
from tests.support import git, json_lines, shared_data


def issue(id, **fields):
    return {
        "id": id,
        "uuid": f"uuid-of-{id}",
        "title": f"Title of {id}",
        "content": "",
        "status": "open",
        "priority": 2,
        "created_at": "2025-10-24 04:10:21",
        "updated_at": "2025-10-24 04:10:21",
        "parent_id": None,
        "relationships": [],
        "tags": [],
        **fields,
    }


def edge(source, type, target):
    return {"from": source, "from_type": "issue", "to": target, "to_type": "issue", "type": type}


def jsonl(*records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def edit(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))


def records(path):
    return {record["id"]: record for record in json_lines(path.read_text())}


def page_of(folder, id):
    (path,) = (*folder.glob(f"*/{id}_*.md"), *folder.glob(f"*/{id}.md"))
    return path


def create(soda, title="A task", **fields):
    return soda.call(CreateTask(title, **fields)).id


def show(soda, id):
    return soda.call(ShowTask(id))


def titles(soda):
    return sorted(task.title for task in soda.call(ListTasks()).tasks)


def commit(repo):
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--allow-empty", "--message=Tasks")


def copy_data(name, folder):
    folder.mkdir()
    for path in shared_data(f"sudocode/{name}/dot-sudocode").iterdir():
        shutil.copyfile(path, folder / path.name)
