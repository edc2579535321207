"""Choosing what to tell an agent: each thing once, and no more than it keeps."""

import re
import warnings
from collections.abc import Container

import msgspec

from soda_state.agents.clients import CODEX, CURSOR, CodingAgent
from soda_state.agents.hooks import news
from soda_state.agents.hooks.news import News, Overlap
from soda_state.agents.hooks.session import Session
from soda_state.agents.hooks.view import View, live_attempts, own_leases
from soda_state.commands.snapshot import ReadSnapshot
from soda_state.core.context import QueryContext
from soda_state.landing.worktree import path_of

_WAIT_SECONDS = 5.0
_KEPT_FOR_NEWS_BYTES = 500
_LISTED = re.compile(r"^- ((?:message|input) \d+) \(", re.MULTILINE)  # A snapshot's item.
_NEWS = "News from soda-state:"
_MORE = "More follows after your next tool call."


class Told(msgspec.Struct):
    inputs_after: int | None = None  # Earlier input is told only if it is still pending.
    keys: set[str] = set()


def introduction(agent: CodingAgent, actor: str) -> str:
    text = f"In soda-state, the state that this repository's agents share, your name is {actor}."
    if agent is CURSOR:
        return f"{text} Chats share one server, so each call needs that name as `actor`."
    text += " Its MCP tools and its command line know that already."
    if agent is CODEX:
        text += " In the sandbox only the MCP tools can change it; tool_search finds them."
    return text


class Briefing:
    def __init__(self, agent: CodingAgent, session: Session) -> None:
        self._agent, self._session = agent, session
        self._view = View(session, _WAIT_SECONDS)
        self._told = msgspec.json.decode(session.read("told") or "{}", type=Told)

    def update(self) -> str:
        """The news, after a snapshot if the agent has none."""
        session = self._session
        with self._view.reading() as ctx:
            fingerprint, _ = session.poll()  # First, so that nothing falls between.
            if self._told.inputs_after is None:
                self._told.inputs_after = news.newest_input(ctx)
            holdings = _holdings(ctx)
        snapshot = self._snapshot(holdings) if session.read("needs_snapshot") else ""
        opening = snapshot or _NEWS
        room = self._agent.context_bytes - len(f"{opening}\n\n{_MORE}".encode())
        with self._view.reading() as ctx:
            items, is_all = self._take(self._news(ctx), room, listed=_LISTED.findall(snapshot))
        self._save()
        session.write("fingerprint", fingerprint if is_all else "behind")
        parts = [opening, *items] if is_all else [opening, *items, _MORE]
        return "\n\n".join(parts) if snapshot or items else ""

    def reminder(self) -> str:
        """What the agent must hear before it goes idle: new messages, and what it still holds."""
        room = self._agent.context_bytes - len(f"{_NEWS}\n\n{_MORE}".encode())
        with self._view.reading() as ctx:
            held = own_leases(ctx)
            items, is_all = self._take([*news.still_held(held), *news.unread(ctx)], room)
        if not items:
            return ""
        self._save()
        if held:  # The turn goes on.
            self._session.refresh(min(lease.seconds for lease in held))
        return "\n\n".join([_NEWS, *items] if is_all else [_NEWS, *items, _MORE])

    def close(self) -> None:
        self._view.close()

    def _snapshot(self, holdings: list[str]) -> str:
        opening = "\n\n".join([introduction(self._agent, self._view.actor), *holdings, ""])
        room = self._agent.context_bytes - len(opening.encode()) - _KEPT_FOR_NEWS_BYTES
        with warnings.catch_warnings(action="ignore"):  # It shows its own errors.
            snapshot = self._view.client.call(ReadSnapshot(max_bytes=room)).as_text()
        self._session.write("needs_snapshot", "")
        return opening + snapshot.rstrip()

    def _news(self, ctx: QueryContext) -> list[News]:
        overlaps = msgspec.json.decode(self._session.read("overlaps") or "[]", type=list[Overlap])
        return [
            *news.lost_claims(ctx),
            *news.strays(ctx, self._session.read("strays")),
            *news.unread(ctx),
            *news.inputs(ctx, self._told.inputs_after or 0),
            *news.overlaps(ctx, overlaps, self._told.keys),
        ]

    def _take(
        self, found: list[News], room: int, listed: Container[str] = ()
    ) -> tuple[list[str], bool]:
        """As much as fits, and whether that is all. What the snapshot has `listed` is told."""
        self._told.keys.update(
            key for one in found for key in one.keys if key.partition(" at ")[0] in listed
        )
        taken: list[str] = []
        for keys, text in found:
            if not self._told.keys.issuperset(keys):
                room -= len(text.encode()) + 2
                if room < 0:
                    return taken, False
                taken.append(text)
                self._told.keys.update(keys)
        return taken, True

    def _save(self) -> None:
        self._session.write("told", msgspec.json.encode(self._told).decode())


def _holdings(ctx: QueryContext) -> list[str]:
    attempts = {attempt.claim_id: attempt for attempt in live_attempts(ctx)}
    return [
        f"You hold {lease.task_id}, and its files are in {path_of(ctx, attempts[lease.claim_id])}."
        if lease.claim_id in attempts
        else f"You hold {lease.task_id}."
        for lease in own_leases(ctx)[:5]
    ]
