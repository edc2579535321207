"""Who is at work, as the claims, the running fleets and the end of the journal tell it."""

from soda_state.commands.supervision import Agent, Agents, HeldTask, ListAgents
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.handlers.tasks import leases
from soda_state.landing import landing_queue
from soda_state.project.slots import live_slots
from soda_state.trackers.select import titles_of

# An actor that sends nothing else is a person who supervises, or a person's tool.
_STEERING = """
    kind GLOB 'run.*' OR kind GLOB 'queue.*' OR kind GLOB 'message.*' OR kind IN (
        'input.add', 'input.forward', 'project.dismiss', 'settings.set', 'task.approve',
        'task.block', 'task.close', 'task.comment', 'task.create', 'task.link',
        'task.open_approval', 'task.release', 'task.reopen', 'task.request_changes', 'task.revert',
        'task.unblock', 'task.unlink', 'task.update'
    )
"""

# An index by actor would slow every write, so only the end of the journal is read.
# With max(), SQLite takes the other columns from the row that has the maximum.
_LAST_HEARD = f"""
    SELECT actor, accepted_at, kind, max(seq), total(NOT ({_STEERING})) FROM receipts
    WHERE seq > (SELECT max(seq) FROM receipts) - 10000 AND actor IS NOT NULL
    GROUP BY actor ORDER BY 4 DESC
"""


@handles(ListAgents)
def list_agents(query: ListAgents, ctx: QueryContext) -> Agents:
    heard = ctx.db.execute(_LAST_HEARD).fetchall()
    agents = {actor: Agent(actor, at, kind, []) for actor, at, kind, *_ in heard}
    for entry in landing_queue.entries(ctx.project):  # Each is sending heartbeats.
        if entry.actor:
            agents[entry.actor] = Agent(entry.actor, ctx.now, entry.kind, [])
    granted = dict(ctx.db.execute("SELECT claim_id, granted_at FROM claims").fetchall())
    claims = leases.by_task(ctx)
    titles = titles_of(ctx, claims)
    for lease in claims.values():
        held = HeldTask(lease.task_id, granted[lease.claim_id], lease.expires_at, not lease.is_live)
        held.title = titles.get(lease.task_id)
        agents.setdefault(lease.actor, Agent(lease.actor, None, None, [])).holds.append(held)
    for actor, *_, work in heard:
        if not work:
            del agents[actor]
    for slot in live_slots(ctx.project):
        agents.setdefault(slot.actor, Agent(slot.actor, None, None, [])).slot = slot
    return Agents(sorted(agents.values(), key=lambda agent: not agent.holds))
