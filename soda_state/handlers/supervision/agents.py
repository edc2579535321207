"""Who is at work, as the claims, the running fleets and the end of the journal tell it."""

from soda_state.commands.supervision import Agent, Agents, HeldTask, ListAgents
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.handlers.tasks import leases
from soda_state.landing import landing_queue
from soda_state.project.slots import live_slots

# An index by actor would slow every write, so only the end of the journal is read.
# With max(), SQLite takes the other columns from the row that has the maximum.
_LAST_HEARD = """
    SELECT actor, accepted_at, kind, max(seq) FROM receipts
    WHERE seq > (SELECT max(seq) FROM receipts) - 10000 AND actor IS NOT NULL
    GROUP BY actor ORDER BY 4 DESC
"""


@handles(ListAgents)
def list_agents(query: ListAgents, ctx: QueryContext) -> Agents:
    agents = {
        actor: Agent(actor, at, kind, []) for actor, at, kind, _ in ctx.db.execute(_LAST_HEARD)
    }
    for entry in landing_queue.entries(ctx.project):  # Each is sending heartbeats.
        if entry.actor:
            agents[entry.actor] = Agent(entry.actor, ctx.now, entry.kind, [])
    granted = dict(ctx.db.execute("SELECT claim_id, granted_at FROM claims").fetchall())
    for lease in leases.by_task(ctx).values():
        held = HeldTask(lease.task_id, granted[lease.claim_id], lease.expires_at, not lease.is_live)
        agents.setdefault(lease.actor, Agent(lease.actor, None, None, [])).holds.append(held)
    for slot in live_slots(ctx.project):
        agents.setdefault(slot.actor, Agent(slot.actor, None, None, [])).slot = slot
    return Agents(sorted(agents.values(), key=lambda agent: not agent.holds))
