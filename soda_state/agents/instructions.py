"""Our section of a file that people also write in, such as AGENTS.md."""

import re

from soda_state.errors import Rejected

SECTION = """\
## Shared state

Other agents work on this repository too. Tasks, memory and messages are in soda-state. Use its MCP
tools, or in a shell the same words: `task_begin` is `soda-state task begin`.

1. `task_begin` gives you a task and a folder of your own. Make every edit in that folder.
2. `task_land` commits, merges, tests and closes the task. After a conflict or a failed check, fix
   the files in your folder and land again. `project_check` runs the same test, and lands nothing.
3. If you cannot finish, use `task_release` or `task_block`, and say why.

- Do not weaken the check. A change to soda.toml or to the check's script waits for a person, and
  one that deletes tests is reported. Secrets, installs and huge files do not land: ignore them.
- Do not use `git stash`: all worktrees share one stash, so you could pop another agent's work.
  Commit in your folder instead.
- Hooks give you a name and a snapshot, renew your lease, and bring you news between tool calls.
  If you were given no snapshot, they are off: use `project_snapshot` and `task_renew` yourself.
- Ask another agent, `all` or `human` with `message_send`. Use `message_ack` on what you have dealt
  with, and `input_consume` on a person's input.
- Keep what the next agent should know with `memory_append`. Add work with `task_create`.
- A subagent that takes a task of its own must give its own `actor` in every call.
"""
IMPORT = "@./AGENTS.md\n"

HTML_MARKERS = ("<!-- soda-state: begin -->", "<!-- soda-state: end -->")
COMMENT_MARKERS = ("# soda-state: begin", "# soda-state: end")


def imports_agents_file(text: str) -> bool:
    return re.search(r"(?<!\S)@(\./)?AGENTS\.md\b", with_section(text, None)) is not None


def with_section(text: str, section: str | None, markers: tuple[str, str] = HTML_MARKERS) -> str:
    """The text with the section put in place of the old one, or at its end. None removes it."""
    begin, end = markers
    before, has_begin, rest = text.partition(begin)
    _, has_end, after = rest.partition(end)
    if (has_begin and not has_end) or end in before or begin in rest:
        raise Rejected("bad_file", f"it should have one `{begin}`, and then one `{end}`")
    if section is None:
        has_gap = has_begin and before.endswith("\n\n")
        return (before[:-1] if has_gap else before) + after.removeprefix("\n")
    if has_begin:
        return f"{before}{begin}\n{section}{end}{after}"
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return f"{text}{gap}{begin}\n{section}{end}\n"
