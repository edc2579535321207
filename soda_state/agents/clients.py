"""How the four coding agents differ: their files, their events and their limits."""

from typing import Literal, NamedTuple

# `news` is any chance to add context in the middle of a session. `renew` takes no reply.
Moment = Literal["start", "news", "renew", "compact", "stop"]


class FolderList(NamedTuple):
    """The setting that lets an agent work in folders outside the one in which it starts."""

    file: str
    table: str
    key: str


class CodingAgent(NamedTuple):
    name: str
    title: str
    mcp_file: str
    hooks_file: str
    events: dict[str, Moment]
    context_bytes: int  # What it keeps of one hook's text, with room to spare.
    trust_steps: str
    own_instructions: str | None = None  # The file that it reads in place of AGENTS.md.
    folders: FolderList | None = None
    private_file: str | None = None  # Its settings for one machine, which are not committed.
    headless: str | None = None  # How to run it with no terminal, so that it may use our tools.


_CODEX_EVENTS: dict[str, Moment] = {
    "SessionStart": "start",  # Also after compaction.
    "UserPromptSubmit": "news",
    "PostToolUse": "news",
    "Stop": "stop",
}

CLAUDE = CodingAgent(
    name="claude",
    title="Claude Code",
    mcp_file=".mcp.json",
    hooks_file=".claude/settings.json",
    events=_CODEX_EVENTS | {"PostToolUseFailure": "news"},
    context_bytes=9_500,
    trust_steps=(
        "Start `claude` here, trust the folder, and approve the soda-state server. To use its "
        "tools without being asked, allow `mcp__soda-state` in /permissions."
    ),
    own_instructions="CLAUDE.md",
    folders=FolderList(".claude/settings.local.json", "permissions", "additionalDirectories"),
    private_file=".claude/settings.local.json",
    headless="claude -p PROMPT --permission-mode acceptEdits --allowedTools mcp__soda-state",
)
CODEX = CodingAgent(
    name="codex",
    title="Codex CLI",
    mcp_file=".codex/config.toml",
    hooks_file=".codex/hooks.json",
    events=_CODEX_EVENTS,
    context_bytes=8_000,
    trust_steps=(
        "Start `codex` here, trust the project, and approve each soda-state hook in /hooks. "
        "Until then Codex skips them, and says nothing."
    ),
    folders=FolderList(".codex/config.toml", "sandbox_workspace_write", "writable_roots"),
    headless="codex exec --trust --sandbox workspace-write PROMPT",
)
GEMINI = CodingAgent(
    name="gemini",
    title="Gemini CLI",
    mcp_file=".gemini/settings.json",
    hooks_file=".gemini/settings.json",
    events={
        "SessionStart": "start",
        "BeforeAgent": "news",
        "AfterTool": "news",
        "AfterAgent": "stop",
    },
    context_bytes=16_000,
    trust_steps=(
        "Start `gemini` here, and trust this folder and that of the worktrees; --skip-trust runs "
        "no hooks. Always start it here: in a subfolder it reads none of these settings."
    ),
    own_instructions="GEMINI.md",
    folders=FolderList(".gemini/settings.json", "context", "includeDirectories"),
    headless="gemini -p PROMPT --approval-mode auto_edit --allowed-mcp-server-names soda-state",
)
CURSOR = CodingAgent(
    name="cursor",
    title="Cursor",
    mcp_file=".cursor/mcp.json",
    hooks_file=".cursor/hooks.json",
    events={
        "sessionStart": "start",
        "postToolUse": "news",
        "postToolUseFailure": "renew",
        "preCompact": "compact",
        "stop": "stop",
    },
    context_bytes=8_000,
    trust_steps="Open this folder in Cursor, trust it, and enable the soda-state MCP server.",
)
AGENTS = {agent.name: agent for agent in (CLAUDE, CODEX, GEMINI, CURSOR)}
