"""Answering a search."""

from typing import Any

from soda_state.commands.search import Hit, Hits, SearchProject
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.db.connection import page
from soda_state.search.index import Index, with_index
from soda_state.search.refresh import refresh, refresh_tasks
from soda_state.search.text import CLOSE, OPEN, excerpt, highlight, indexable, matched, phrases

MAX_QUERY_CHARACTERS = 1000
_FTS5_HIGHLIGHTS_UP_TO = 30_000  # Characters. It copies the text so far for every match.

_FACTS = "source, id, actor, created_at, nullif(task_id, '')"
_MATCHING = """
    FROM documents_fts CROSS JOIN documents ON documents.rowid = documents_fts.rowid
    WHERE documents_fts MATCH :match AND coalesce(source = :source, true)
"""
_BEST_FIRST = "bm25(documents_fts, 0.5, 3, 1), documents.rowid DESC"  # Context, summary, body.


@handles(SearchProject)
def search_project(query: SearchProject, ctx: QueryContext) -> Hits:
    text = query.text.strip()
    if len(text) > MAX_QUERY_CHARACTERS:
        ctx.warn(f"Only the first {MAX_QUERY_CHARACTERS} characters were searched for.")
        text = text[:MAX_QUERY_CHARACTERS].rsplit(maxsplit=1)[0]

    def search(index: Index) -> Hits:
        refresh(index, ctx)
        if query.source in (None, "task", "comment"):
            refresh_tasks(index, ctx)
        if wanted := phrases(text):
            return _by_words(index, query, wanted)
        return _by_symbols(index, query, indexable(text))

    return with_index(ctx.project, search) if text else Hits([])


def _by_words(index: Index, query: SearchProject, wanted: list[str]) -> Hits:
    values = {"match": " ".join(wanted), "source": query.source}
    partial = not index.db.execute(f"SELECT 1 {_MATCHING} LIMIT 1", values).fetchone()
    if partial:
        values["match"] = " OR ".join(wanted)
    ranked = index.db.execute(
        f"SELECT documents.rowid {_MATCHING} ORDER BY {_BEST_FIRST} "
        f"{page(query.limit, query.offset)}",
        values,
    ).fetchall()
    hits = [_highlighted(index, rowid, values["match"], wanted) for (rowid,) in ranked]
    return Hits(hits, partial and bool(hits))


def _highlighted(index: Index, rowid: int, match: str | None, wanted: list[str]) -> Hit:
    """Separate from the ranking query, where SQLite would highlight every match before sorting."""
    select = f"SELECT {_FACTS}, summary, body FROM documents WHERE rowid = ?"
    *facts, summary, body = index.db.execute(select, (rowid,)).fetchone()
    if max(len(summary), len(body)) > _FTS5_HIGHLIGHTS_UP_TO:
        return _hit(facts, highlight(summary, wanted), highlight(body, wanted))
    marked = index.db.execute(
        "SELECT highlight(documents_fts, 1, :open, :close), "
        "highlight(documents_fts, 2, :open, :close) FROM documents_fts(:match) WHERE rowid = :row",
        {"open": OPEN, "close": CLOSE, "match": match, "row": rowid},
    )
    return _hit(facts, *marked.fetchone())


def _by_symbols(index: Index, query: SearchProject, symbols: str) -> Hits:
    """Text with no letter or digit in it, such as `=>`, is not indexed, so scan for it."""
    rows = index.db.execute(
        f"""
        SELECT {_FACTS}, replace(summary, :symbols, :marked), replace(body, :symbols, :marked)
        FROM documents
        WHERE coalesce(source = :source, true)
            AND (instr(summary, :symbols) OR instr(body, :symbols))
        ORDER BY rowid DESC {page(query.limit, query.offset)}
        """,
        {"symbols": symbols, "marked": OPEN + symbols + CLOSE, "source": query.source},
    )
    return Hits([_hit(facts, summary, body) for *facts, summary, body in rows])


def _hit(facts: list[Any], summary: str, body: str) -> Hit:
    source, id, actor, created_at, task_id = facts
    shown = [excerpt(summary), excerpt(body) if OPEN in body else ""]
    words = matched(f"{summary}\n{body}")
    return Hit(source, id, " — ".join(filter(None, shown)), actor, created_at, task_id, words)
