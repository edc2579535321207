"""`soda-state setup`, and what `doctor` says of it."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from soda_state.agents import setup
from soda_state.agents.clients import AGENTS
from tests.git.helpers import write
from tests.support import cli, git, project_of

THEIR_HOOK = {"matcher": "Edit", "hooks": [{"type": "command", "command": "make fmt"}]}
THEIRS = {
    "AGENTS.md": "# Rules\n\nBe kind.\n",
    "CLAUDE.md": "Be brief.\n",
    ".geminiignore": "secrets/\n",
    ".codex/config.toml": '# Ours\nmodel = "x"  # fast\n\n[mcp_servers.db]\ncommand = "db"\n',
    **{
        name: json.dumps(settings, indent=4, ensure_ascii=False) + "\n"
        for name, settings in {
            ".mcp.json": {"mcpServers": {"db": {"command": "dé"}}},
            ".claude/settings.json": {
                "permissions": {"deny": ["Bash"]},
                "hooks": {"Stop": [THEIR_HOOK]},
            },
            ".codex/hooks.json": {"hooks": {"PostToolUse": [THEIR_HOOK]}},
            ".gemini/settings.json": {"tools": {"sandbox": True}, "hooks": {"disabled": ["x"]}},
            ".cursor/hooks.json": {"version": 1, "hooks": {"stop": [{"command": "say done"}]}},
        }.items()
    },
}

each_agent = pytest.mark.parametrize("agent", AGENTS)


def contents(repo):
    paths = (path for path in repo.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(p.relative_to(repo)): p.read_bytes() for p in paths if p.name != ".soda-id"}


def findings(repo, status=0):
    found = json.loads(cli(repo, "doctor", "--json", status=status).stdout)["findings"]
    return [(one["status"], one["message"]) for one in found if one["check"] == "agents"]


@each_agent
@pytest.mark.parametrize("theirs", [{}, THEIRS], ids=["new", "merged"])
def test_it_can_be_previewed_repeated_and_undone(agent, theirs, repo):
    write(repo, theirs)
    before = contents(repo)
    assert f"hook {agent} start" in cli(repo, "setup", agent, "--dry-run").stdout
    assert contents(repo) == before

    assert AGENTS[agent].trust_steps in cli(repo, "setup", agent).stdout
    after = contents(repo)
    assert b"task_begin" in after["AGENTS.md"]
    added = b"".join(after.values()).lower()
    assert not any(word in added for word in (b'"allow', b"trust", b"approv"))
    assert "Nothing to change." in cli(repo, "setup", agent).stdout
    assert contents(repo) == after

    cli(repo, "setup", agent, "--remove")
    assert contents(repo) == before


def test_each_agent_gets_its_own_shapes(repo):
    write(repo, THEIRS)
    for agent in AGENTS:
        cli(repo, "setup", agent)
    program = setup.find_program()

    def read(name):
        return json.loads((repo / name).read_text())

    claude = read(".claude/settings.json")
    ours = {"type": "command", "command": f"{program} hook claude stop || true", "timeout": 15}
    assert claude["hooks"]["Stop"] == [THEIR_HOOK, {"hooks": [ours]}]
    assert claude["permissions"] == {"deny": ["Bash"]}
    assert read(".mcp.json")["mcpServers"]["soda-state"] == {"command": program, "args": ["mcp"]}
    assert read(".gemini/settings.json")["hooks"]["AfterTool"][0]["hooks"][0]["timeout"] == 15_000
    assert read(".cursor/hooks.json")["hooks"]["stop"][1]["command"].endswith("stop || true")
    codex = tomllib.loads((repo / ".codex/config.toml").read_text())
    assert list(codex["mcp_servers"]) == ["db", "soda-state"]
    assert "SODA_HOME" in codex["mcp_servers"]["soda-state"]["env_vars"]
    assert "@./AGENTS.md" in (repo / "CLAUDE.md").read_text()

    cli(repo, "setup", "claude", "--remove")
    assert (repo / "AGENTS.md").read_text().count("## Shared state") == 1


def folders_of(agent, repo):
    place = AGENTS[agent].folders
    text = (repo / place.file).read_text()
    return (tomllib.loads if place.file.endswith("toml") else json.loads)(text)[place.table][
        place.key
    ]


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_the_agent_is_given_the_one_folder_of_worktrees(agent, repo, tmp_path):
    theirs = {
        ".claude/settings.local.json": '{"permissions": {"additionalDirectories": ["/docs"]}}',
        ".codex/config.toml": '[sandbox_workspace_write]\nwritable_roots = ["/docs"]\n',
        ".gemini/settings.json": '{"context": {"includeDirectories": ["/docs"]}}',
    }
    write(repo, theirs)
    said = cli(repo, "setup", agent).stdout
    root = project_of(repo).worktree_root()
    assert f"has access to {root}" in said and root.is_dir()
    assert folders_of(agent, repo) == ["/docs", str(root)]

    for name in ("second", "third"):
        cli(repo, "settings", "set", "worktree_root", str(tmp_path / name))
        assert f"incomplete or old in {AGENTS[agent].folders.file}" in findings(repo)[0][1]
        cli(repo, "setup", agent)
        assert folders_of(agent, repo) == ["/docs", str(tmp_path / name)]
    cli(repo, "settings", "set", "worktree_root", str(tmp_path / "fourth"))
    cli(repo, "setup", agent, "--remove")
    assert folders_of(agent, repo) == ["/docs"]


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_a_shared_file_does_not_name_the_home_folder(agent, repo):
    cli(repo, "settings", "set", "worktree_root", str(Path.home() / "trees"))
    cli(repo, "setup", agent)
    assert folders_of(agent, repo) == ["~/trees"]
    cli(repo, "settings", "set", "worktree_root", "~/others")
    cli(repo, "setup", agent)
    assert folders_of(agent, repo) == ["~/others"]
    cli(repo, "setup", agent, "--remove")
    assert not (repo / AGENTS[agent].folders.file).exists()


def test_claudes_private_settings_stay_out_of_git(repo):
    cli(repo, "setup", "claude")
    assert "settings.local.json" not in git(repo, "status", "--short", "--untracked-files=all")
    assert "worktrees" not in (repo / ".claude/settings.json").read_text()


def test_claudes_hooks_are_also_in_the_file_that_it_reads_from_a_subfolder(repo):
    own = {"hooks": [{"type": "command", "command": "uvx soda-state hook claude stop"}]}
    write(repo, {".claude/settings.json": json.dumps({"hooks": {"Stop": [own]}})})
    assert "--allowedTools mcp__soda-state" in cli(repo, "setup", "claude").stdout
    shared, private = (
        json.loads((repo / ".claude" / name).read_text())["hooks"]
        for name in ("settings.json", "settings.local.json")
    )
    assert shared.pop("Stop") == [own]
    assert private == shared and "SessionStart" in private


@pytest.mark.parametrize("is_setup_committed", [False, True])
def test_removal_gives_back_tracked_files_that_held_next_to_nothing(is_setup_committed, repo):
    theirs = {
        ".claude/settings.json": '{"hooks": {}}\n',
        ".mcp.json": "{}",
        ".cursor/hooks.json": '{"version": 1, "hooks": {"stop": []}}\n',
        "AGENTS.md": "",
    }
    write(repo, theirs)
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Theirs")
    before = contents(repo)
    for agent in ("claude", "cursor"):
        cli(repo, "setup", agent)
    if is_setup_committed:
        git(repo, "add", ".")
        git(repo, "commit", "-qm", "Set up")
    for agent in ("claude", "cursor"):
        cli(repo, "setup", agent, "--remove")
    assert contents(repo) == before


def test_removal_keeps_what_a_person_added_to_a_tracked_file_since(repo):
    path = repo / ".claude/settings.json"
    write(repo, {".claude/settings.json": '{"hooks": {}}'})
    git(repo, "add", ".")
    cli(repo, "setup", "claude")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model": "x"}))
    cli(repo, "setup", "claude", "--remove")
    assert json.loads(path.read_text()) == {"model": "x"}


def test_both_guides_warn_of_the_shared_stash(repo):
    cli(repo, "setup", "codex")
    assert "`git stash`" in (repo / "AGENTS.md").read_text()
    assert "`git stash`" in cli(repo, "guide").stdout


def test_a_dry_run_shows_the_folder_and_makes_no_project(repo, soda_home):
    assert f'"{soda_home}/worktrees/PROJECT-ID"' in cli(repo, "setup", "codex", "--dry-run").stdout
    assert not (repo / ".soda-id").exists() and not (soda_home / "worktrees").exists()


def test_geminis_way_into_nested_worktrees_is_taken_out(repo):
    section = "# soda-state: begin\n!/.soda-worktrees/\n# soda-state: end\n"
    write(repo, {".geminiignore": f"secrets/\n\n{section}"})
    cli(repo, "setup", "gemini")
    assert (repo / ".geminiignore").read_text() == "secrets/\n"


def test_a_persons_additions_to_our_entry_stay(repo):
    entry = {"command": "/old/soda-state", "args": ["mcp", "--all"], "trust": True}
    old = {"type": "command", "command": "/old/soda-state hook gemini news || true"}
    group = {"hooks": [old, *THEIR_HOOK["hooks"]]}
    settings = {"mcpServers": {"soda-state": entry}, "hooks": {"AfterTool": [group]}}
    write(repo, {".gemini/settings.json": json.dumps(settings)})
    cli(repo, "setup", "gemini")
    text = (repo / ".gemini/settings.json").read_text()
    assert json.loads(text)["mcpServers"]["soda-state"] == entry | {"command": setup.find_program()}
    assert "make fmt" in text and "/old/" not in text


def test_a_persons_own_ways_to_run_us_stay(repo):
    own = {
        "hooks": [{"type": "command", "command": "make fmt; soda-state hook gemini stop || true"}]
    }
    theirs = {
        "mcpServers": {"soda-state": {"command": "uvx", "args": ["soda-state", "mcp"]}},
        "hooks": {"AfterAgent": [own]},
    }
    write(repo, {".gemini/settings.json": json.dumps(theirs)})
    cli(repo, "setup", "gemini")
    settings = json.loads((repo / ".gemini/settings.json").read_text())
    assert (settings["hooks"]["AfterAgent"], len(settings["hooks"])) == ([own], 4)
    cli(repo, "setup", "gemini", "--remove")
    assert json.loads((repo / ".gemini/settings.json").read_text()) == theirs


def test_servers_may_be_scattered_through_a_toml_file(repo):
    theirs = "[mcp_servers.a]\nn = 1\n[other]\nn = 2\n[mcp_servers.b]\nn = 3\n"
    write(repo, {".codex/config.toml": theirs})
    cli(repo, "setup", "codex")
    config = tomllib.loads((repo / ".codex/config.toml").read_text())
    assert config["mcp_servers"].pop("soda-state")["args"] == ["mcp"]
    del config["sandbox_workspace_write"]
    assert config == tomllib.loads(theirs)


def test_removal_keeps_the_comments_that_follow_our_table(repo):
    config, theirs = repo / ".codex/config.toml", "# For short tasks\n[profiles.fast]\nn = 1\n"
    cli(repo, "setup", "codex")
    config.write_text(f"{config.read_text()}\n{theirs}")
    cli(repo, "setup", "codex", "--remove")
    assert config.read_text() == theirs


def test_files_keep_their_byte_order_mark_and_line_ends(repo):
    write(repo, THEIRS)
    for name, text in THEIRS.items():
        (repo / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    before = contents(repo)
    cli(repo, "setup", "codex")
    text = (repo / ".codex/config.toml").read_bytes().decode()
    assert "soda-state" in text and text.count("\n") == text.count("\r\n")
    cli(repo, "setup", "codex", "--remove")
    assert contents(repo) == before


def test_instructions_that_already_lead_to_agents_md_are_left(repo):
    write(repo, {"AGENTS.md": "Be kind.\n", "GEMINI.md": "See @AGENTS.md\n"})
    (repo / "CLAUDE.md").symlink_to("AGENTS.md")
    cli(repo, "setup", "claude")
    cli(repo, "setup", "gemini")
    assert (repo / "CLAUDE.md").is_symlink()
    assert "task_begin" in (repo / "CLAUDE.md").read_text()
    assert (repo / "GEMINI.md").read_text() == "See @AGENTS.md\n"


@pytest.mark.parametrize(
    ("agent", "name", "content", "cause"),
    [
        ("gemini", ".gemini/settings.json", b"// Mine\n{}", "without comments"),
        ("claude", ".claude/settings.json", b"[]", "should hold an object"),
        ("claude", ".claude/settings.json", b'{"hooks": {"Stop": 1}}', "`Stop` should be a list"),
        ("codex", ".codex/config.toml", b"model = \n", "line 1"),
        ("codex", ".codex/config.toml", b'mcp_servers.db.command = "db"\nn = 1\n', "dotted keys"),
        ("codex", "AGENTS.md", "Mine".encode("utf-16"), "not UTF-8"),
        ("codex", "AGENTS.md", b"caf\xe9", "not UTF-8"),
        ("cursor", "AGENTS.md", b"<!-- soda-state: begin -->\nMine\n", "soda-state: end"),
    ],
)
def test_a_bad_file_is_named_and_nothing_changes(agent, name, content, cause, repo):
    (repo / name).parent.mkdir(exist_ok=True)
    (repo / name).write_bytes(content)
    before = contents(repo)
    error = cli(repo, "setup", agent, status=1).stderr
    assert name in error and cause in error
    assert contents(repo) == before


def test_an_installation_on_path_is_named_without_its_folder(tmp_path, monkeypatch):
    (tmp_path / "soda-state").symlink_to(Path(sys.executable).with_name("soda-state"))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert setup.find_program() == "soda-state"


def test_a_hook_whose_program_is_gone_blocks_nothing(repo):
    for draft in setup.plan(AGENTS["gemini"], repo, "/gone/my tools/soda-state"):
        draft.save()
    hook = json.loads((repo / ".gemini/settings.json").read_text())["hooks"]["AfterTool"][0]
    done = subprocess.run(hook["hooks"][0]["command"], shell=True, capture_output=True)
    assert done.returncode == 0 and b"/gone/my tools/soda-state" in done.stderr


def test_doctor_follows_the_set_up(repo, sessions):
    cli(repo, "status")
    assert findings(repo) == []
    cli(repo, "setup", "codex")
    ((status, message),) = findings(repo)
    assert status == "warning" and "has run no hook here yet" in message and "/hooks" in message
    sessions.started("codex")
    assert findings(repo) == [("ok", "Codex CLI is set up, and has run its hooks.")]

    hooks = repo / ".codex/hooks.json"
    hooks.write_text(hooks.read_text().replace('"Stop"', '"Other"'))
    assert "incomplete or old in .codex/hooks.json" in findings(repo)[0][1]
    write(repo, {".codex/config.toml": '[mcp_servers.soda-state]\ncommand = "/gone/soda-state"\n'})
    assert "/gone/soda-state, which is not found" in findings(repo, status=1)[0][1]
