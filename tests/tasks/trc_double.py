"""A stand-in for Trace's `trc`, with its traps: two stores, import by mtime, erasure of what it
does not recognise, and a file that is truncated and refilled in place.

It starts with few imports, since tests run it often. Two variables make it misbehave:
TRC_DOUBLE_DIE names a file that holds `VERB MOMENT`; at that moment it deletes the file and kills
itself, or with a third word, exits with that status. TRC_DOUBLE_LOG names a file for its verbs.
"""

import fcntl
import os
import sys
import time
from _json import encode_basestring_ascii
from _sqlite3 import connect

HOME = os.environ.get("TRACE_HOME") or os.path.expanduser("~/.trace")
MARKERS = {"open": "○", "in_progress": "◐", "blocked": "⊘", "closed": "●"}
COLUMNS = "id title description status priority created_at updated_at closed_at".split()  # noqa: SIM905
SCHEMA = """
    PRAGMA foreign_keys = ON;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS projects (id PRIMARY KEY, name, current_path);
    CREATE TABLE IF NOT EXISTS metadata (key PRIMARY KEY, value);
    CREATE TABLE IF NOT EXISTS issues (
        id PRIMARY KEY, title, description, status, priority, created_at, updated_at, closed_at,
        project_id
    );
    CREATE TABLE IF NOT EXISTS dependencies (
        issue_id REFERENCES issues, depends_on_id REFERENCES issues, type,
        PRIMARY KEY (issue_id, depends_on_id)
    );
    CREATE TABLE IF NOT EXISTS comments (
        id INTEGER PRIMARY KEY, issue_id REFERENCES issues, content, source, created_at
    );
    CREATE INDEX IF NOT EXISTS comments_by_issue ON comments (issue_id);
"""
# Each verb's options and how many arguments it takes; None is any number.
VERBS = {
    "init": ((), 0),
    "create": (("description", "parent", "depends-on", "priority", "status"), 1),
    "comment": (("source",), 2),
    "close": ((), None),
    "update": (("title", "description", "priority", "status"), 1),
    "reparent": ((), 2),
    "add-dependency": (("type",), 2),
    "list": (("status",), 0),
    "ready": (("status",), 0),
    "show": ((), 1),
    "tree": (("max-depth",), 1),
}


def stop(text, status=1, stream=sys.stdout):
    print(text, file=stream)
    sys.exit(status)


def moment(name):
    path = os.environ.get("TRC_DOUBLE_DIE", "")
    if os.path.exists(path):
        with open(path) as file:
            verb, when, *status = file.read().split()
        if (verb, when) == (sys.argv[1], name):
            os.unlink(path)
            os._exit(int(status[0])) if status else os.kill(os.getpid(), 9)


def now():
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{nanoseconds // 1000:06}Z", time.gmtime(seconds))


def slug(name):
    kept = (c if c.isascii() and c.isalnum() else " " for c in name.lower())
    return "-".join("".join(kept).split())


def dumps(value):
    """As `json.dumps`, whose import costs more than most verbs."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(k)}: {dumps(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(dumps, value)) + "]"
    if isinstance(value, str):
        return encode_basestring_ascii(value)
    return "null" if value is None else repr(value)


def bad_value(status, priority):
    if status is not None and status not in MARKERS:
        return f"Invalid status: {status}. Must be one of {set(MARKERS)}"
    if priority is not None and not 0 <= int(priority) <= 4:
        return f"Priority must be between 0 and 4, got {priority}"
    return None


class Project:
    def __init__(self, folder):
        while not os.path.exists(f"{folder}/.git"):
            if folder == "/":
                stop("Error: Not in a git repository")
            folder = os.path.dirname(folder)
        self.id = self.path = folder
        self.file = f"{folder}/.trace/issues.jsonl"
        url = ""
        if os.path.exists(f"{folder}/.git/config"):
            with open(f"{folder}/.git/config") as file:
                urls = [line.partition("=")[2] for line in file if "url =" in line]
            url = urls[0].strip().removesuffix(".git") if urls else ""
        if url.startswith("https://"):
            self.id = url.removeprefix("https://")
        elif url.startswith("git@"):
            self.id = url.removeprefix("git@").replace(":", "/", 1)
        self.name = slug(os.path.basename(url.replace(":", "/") if ":" in url else folder))
        self.prefix = slug(os.path.basename(self.id))

    def owns(self, id):
        return self.prefix and id[:-6] == f"{self.prefix}-"

    def require_file(self):
        if not os.path.exists(self.file):
            stop(f"Error: Project not initialized\nRun 'trc init' in {self.path} first")


class Store:
    """The database, and its exchanges with a project's file."""

    def __init__(self):
        self.db = connect(f"{HOME}/trace.db", isolation_level=None)
        self.db.executescript(SCHEMA)

    def run(self, sql, *values):
        return self.db.execute(sql, values).fetchall()

    def issues(self, where, *values):
        rows = self.run(f"SELECT {', '.join(COLUMNS)} FROM issues WHERE {where}", *values)
        return [dict(zip(COLUMNS, row, strict=True)) for row in rows]

    def issue(self, id, missing="Error: Issue {} not found"):
        return next(iter(self.issues("id = ?", id)), None) or stop(missing.format(id))

    def linked(self, id, type):
        select = "SELECT depends_on_id FROM dependencies WHERE issue_id = ? AND type = ?"
        return [self.issue(other) for (other,) in self.run(select, id, type)]

    def children(self, id):
        links = "SELECT issue_id FROM dependencies WHERE depends_on_id = ? AND type = 'parent'"
        return self.issues(f"id IN ({links}) ORDER BY created_at", id)

    def comments(self, id):
        select = "SELECT content, source, created_at FROM comments WHERE issue_id = ? ORDER BY 3"
        keys = ("content", "source", "created_at")
        return [dict(zip(keys, row, strict=True)) for row in self.run(select, id)]

    def link(self, id, other, type):
        self.run("INSERT OR IGNORE INTO dependencies VALUES (?, ?, ?)", id, other, type)

    def add_comment(self, id, *values):
        self.run("INSERT INTO comments VALUES (NULL, ?, ?, ?, ?)", id, *values)

    def project_of(self, id):
        """The id is looked up before the import, and the checkout is the one last initialised."""
        self.issue(id)
        ((project_id,),) = self.run("SELECT project_id FROM issues WHERE id = ?", id)
        paths = self.run("SELECT current_path FROM projects WHERE id = ?", project_id)
        if not paths and not os.path.isdir(project_id):
            stop(f"Error: Cannot find project path for {project_id}")
        project = Project(paths[0][0] if paths else project_id)
        project.require_file()
        self.import_file(project)
        return project

    def import_file(self, project):
        self.run("UPDATE issues SET project_id = ? WHERE project_id = ?", project.id, project.path)
        synced = self.run("SELECT value FROM metadata WHERE key = ?", f"last_sync:{project.id}")
        mtime = os.stat(project.file).st_mtime if os.path.exists(project.file) else 0
        if mtime <= (float(synced[0][0]) if synced else 0):
            return
        with open(project.file) as file:
            records = [record for record in map(parse_line, file) if record]
        self.run("BEGIN")
        for record in records:
            if project.owns(record["id"]):
                self.run(
                    "INSERT INTO issues VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO "
                    "UPDATE SET title = ?2, description = ?3, status = ?4, priority = ?5, "
                    "updated_at = ?7, closed_at = ?8",
                    *(record[column] for column in COLUMNS),
                    project.id,
                )
        for record in records:
            if self.issues("id = ?", record["id"]):
                self.replace_details(record)
        moment("importing")
        self.run("COMMIT")
        self.mark_synced(project, mtime)

    def replace_details(self, record):
        id = record["id"]
        self.run("DELETE FROM dependencies WHERE issue_id = ?", id)
        self.run("DELETE FROM comments WHERE issue_id = ?", id)
        for link in record["dependencies"]:
            if not self.issues("id = ?", link["depends_on_id"]):
                break
            self.link(id, link["depends_on_id"], link["type"])
        for comment in record["comments"]:
            self.add_comment(id, comment["content"], comment["source"], comment["created_at"])

    def export_file(self, project):
        moment("stored")
        issues = self.issues("project_id = ? ORDER BY id", project.id)
        issues = [issue for issue in issues if project.owns(issue["id"])]
        select = "SELECT depends_on_id, type FROM dependencies WHERE issue_id = ? ORDER BY 1"
        with open(project.file, "w", buffering=1) as file:
            moment("truncated")
            for issue in issues:
                links = self.run(select, issue["id"])
                issue["dependencies"] = [{"depends_on_id": a, "type": b} for a, b in links]
                issue["comments"] = self.comments(issue["id"])
                file.write(dumps(issue) + "\n")
                moment("refilling")
        self.mark_synced(project, time.time())
        moment("written")

    def mark_synced(self, project, when):
        self.run("REPLACE INTO metadata VALUES (?, ?)", f"last_sync:{project.id}", str(when))


def parse_line(line):
    import json

    defaults = {"description": "", "status": "open", "priority": 2, "closed_at": None}
    try:
        return {**defaults, "dependencies": [], "comments": [], **json.loads(line)}
    except ValueError:
        return None


class Trc(Store):
    """The verbs. Each option comes as the list of the values given for it."""

    def init(self):
        project = Project(os.getcwd())
        os.makedirs(os.path.dirname(project.file), exist_ok=True)
        if not os.path.exists(project.file):
            os.close(os.open(project.file, os.O_CREAT, 0o644))
        self.run("REPLACE INTO projects VALUES (?, ?, ?)", project.id, project.name, project.path)
        print(f"Initialized trace for project: {project.name}\nProject ID: {project.id}")
        print(f"Path: {project.path}\nJSONL: {project.file}")

    def create(self, title, description=(), parent=(), depends_on=(), priority=(2,), status=()):
        if not description:
            stop("Error: Missing option '--description'.", 2, sys.stderr)
        project = Project(os.getcwd())
        project.require_file()
        self.import_file(project)
        status, priority = (status or ["open"])[-1], int(priority[-1])
        if problem := bad_value(status, priority):
            raise ValueError(problem)
        tail = "".join("0123456789abcdefghijklmnopqrstuvwxyz"[b % 36] for b in os.urandom(6))
        id, created = f"{project.name}-{tail}", now()
        values = (id, title, description[-1], status, priority, created, created, None, project.id)
        self.run("INSERT INTO issues VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *values)
        moment("unlinked")
        report = [f"Created {id}: {title}"]
        for label, type, ids in ("Parent", "parent", parent), ("Depends-on", "blocks", depends_on):
            if ids:
                self.link(id, ids[-1], type)
                report.append(f"  {label}: {ids[-1]}")
        self.export_file(project)
        print(*report, sep="\n")

    def comment(self, id, text, source=("user",)):
        project, created = self.project_of(id), now()
        self.add_comment(id, text, source[-1], created)
        self.export_file(project)
        print(f"Added comment to {id}:\n  [{created[:19].replace('T', ' ')}] {source[-1]}: {text}")

    def close(self, *ids):
        closed = []
        for id in ids:
            if not self.issues("id = ?", id):
                print(f"Warning: Issue {id} not found")
                continue
            project = self.project_of(id)
            if unclosed := [c for c in self.children(id) if c["status"] != "closed"]:
                print(f"Warning: Cannot close {id} with open children:")
                print(*("  - {id}: {title} [{status}]".format(**c) for c in unclosed), sep="\n")
                continue
            change = "status = 'closed', closed_at = ?1, updated_at = ?1"
            self.run(f"UPDATE issues SET {change} WHERE id = ?2", now(), id)
            self.export_file(project)
            closed.append(f"Closed {id}: {self.issue(id)['title']}")
        print(*closed, sep="\n") if closed else sys.exit(1)

    def update(self, id, **options):
        project = self.project_of(id)
        given = {name: options[name][-1] for name in VERBS["update"][0] if name in options}
        if problem := bad_value(given.get("status"), given.get("priority")):
            stop(f"Error: {problem}")
        changes = {**given, "updated_at": now()}
        if "priority" in given:
            changes["priority"] = int(given["priority"])
        if given.get("status", "closed") != "closed":
            changes["closed_at"] = None
        assignments = ", ".join(f"{name} = ?" for name in changes)
        self.run(f"UPDATE issues SET {assignments} WHERE id = ?", *changes.values(), id)
        self.export_file(project)
        print(f"Updated {id}:", *(f"  {k.title()}: {v}" for k, v in given.items()), sep="\n")

    def reparent(self, id, parent):
        project = self.project_of(id)
        above = [] if parent == "none" else [self.issue(parent, "Error: Parent issue {} not found")]
        for ancestor in above:
            if ancestor["id"] == id:
                stop("Error: Cannot reparent: would create a cycle")
            above += [a for a in self.linked(ancestor["id"], "parent") if a not in above]
        self.run("BEGIN")
        self.run("DELETE FROM dependencies WHERE issue_id = ? AND type = 'parent'", id)
        if above:
            self.run("INSERT INTO dependencies VALUES (?, ?, 'parent')", id, parent)
        self.run("COMMIT")
        self.export_file(project)
        print(f"Reparented {id} to {parent}" if above else f"Removed parent from {id}")

    def add_dependency(self, id, other, type=("blocks",)):
        reports = {
            "blocks": f"{id} is blocked by {other}",
            "parent": f"Set {other} as parent of {id}",
            "related": f"Linked {id} <-> {other} (related)",
        }
        self.issue(id)
        self.issue(other)
        project = self.project_of(id)
        if type[-1] not in reports:
            stop(f"Error: Invalid dependency type: {type[-1]}. Must be one of {set(reports)}")
        self.link(id, other, type[-1])
        self.export_file(project)
        print(reports[type[-1]])

    def listed(self, statuses):
        project = Project(os.getcwd())
        self.import_file(project)
        issues = self.issues("project_id = ? ORDER BY priority, created_at DESC", project.id)
        return [issue for issue in issues if {issue["status"], "any"} & set(statuses)]

    def list(self, status=("open", "in_progress", "blocked")):
        rows = [
            "{} {id} [P{priority}] {title}".format(MARKERS[issue["status"]], **issue)
            for issue in self.listed(status)
        ]
        print("\n".join(rows) or "No issues found")

    def ready(self, status=("open",)):
        issues = self.listed(status) or stop("No open issues found", 0)
        rows = []
        for issue in issues:
            if all(other["status"] == "closed" for other in self.linked(issue["id"], "blocks")):
                rows.append("○ {id} [P{priority}] {title}".format(**issue))
                parents = self.linked(issue["id"], "parent")
                rows += ["   └─ child of: {id} - {title}".format(**p) for p in parents]
        rows = rows or stop("No ready work (all issues are blocked)", 0)
        print("Ready work (not blocked):\n", *rows, sep="\n")

    def show(self, id):
        project, issue = self.project_of(id), self.issue(id)
        facts = {name.title(): issue[name] for name in ("title", "status", "priority")}
        times = {"Created": issue["created_at"], "Updated": issue["updated_at"]}
        for name, value in {"ID": id, **facts, "Project": project.id, **times}.items():
            print(f"{name + ':':13}{value}")
        links = self.run("SELECT type, depends_on_id FROM dependencies WHERE issue_id = ?", id)
        sections = {
            "Description": [issue["description"]] if issue["description"] else [],
            "Dependencies": [f"  {t:8} {to} - {self.issue(to)['title']}" for t, to in links],
            "Children": [
                "  {} {id} - {title}".format(MARKERS[c["status"]], **c) for c in self.children(id)
            ],
            "Comments": [
                "  [{}] {source}: {content}".format(c["created_at"][:19].replace("T", " "), **c)
                for c in self.comments(id)
            ],
        }
        for name, rows in sections.items():
            if rows:
                print(f"\n{name}:", *rows, sep="\n")

    def tree(self, id, max_depth=(10,)):
        def draw(issue, lead, stem, depth_left):
            print("{}{} {id} - {title} [{status}]".format(lead, MARKERS[issue["status"]], **issue))
            children = self.children(issue["id"]) if depth_left else []
            for child in children:
                fork, more = ("└─ ", "   ") if child is children[-1] else ("├─ ", "│  ")
                draw(child, stem + fork, stem + more, depth_left - 1)

        self.project_of(id)
        draw(self.issue(id), "", "   ", int(max_depth[-1]))


def read_arguments(words, known):
    arguments, options = [], {}
    words = iter(words)
    for word in words:
        name, has_value, value = word.partition("=")
        if word == "--":
            arguments += words
        elif word == "--help":
            stop("Usage: trc", 0)
        elif name.startswith("--") and name[2:] in known:
            values = options.setdefault(name[2:].replace("-", "_"), [])
            values.append(value if has_value else next(words))
        elif word.startswith("-"):
            stop(f"Error: No such option: {name if word[1:2] == '-' else word[:2]}", 2, sys.stderr)
        else:
            arguments.append(word)
    return arguments, options


def take_lock():
    fd = os.open(f"{HOME}/.lock", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
    return stop(f"LockError: Could not acquire lock on {HOME}/.lock within 5.0s", 1, sys.stderr)


def main():
    verb = sys.argv[1]
    if verb not in VERBS:
        stop(f"Error: No such {'option' if verb[0] == '-' else 'command'}: {verb}", 2, sys.stderr)
    arguments, options = read_arguments(sys.argv[2:], VERBS[verb][0])
    if VERBS[verb][1] not in (None, len(arguments)):
        stop("Error: Wrong number of arguments.", 2, sys.stderr)
    if log := os.environ.get("TRC_DOUBLE_LOG"):
        with open(log, "a") as file:
            print(verb, file=file)
    if not os.path.isdir(HOME):
        os.mkdir(HOME)
    if verb != "init":
        take_lock()
    moment("started")
    getattr(Trc(), verb.replace("-", "_"))(*arguments, **options)
