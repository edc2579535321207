"""Conditions on `receipts` that pick out the failures that still matter."""

UNRESOLVED = "status != 'applied' AND retried_as IS NULL AND dismissed_at IS NULL"

_CODE = "json_extract(error, '$.code')"
_LOST_RACE = f"""
    kind IN ('task.claim', 'task.begin', 'task.open_attempt', 'queue.retry')
    AND {_CODE} IN ('conflict', 'wrong_status')
"""
_LANDED_SINCE = """
    kind IN ('task.land', 'task.request_review', 'git.commit') AND EXISTS (
        SELECT 1 FROM attempts AS own
        JOIN attempts AS later ON later.task_id = own.task_id AND later.id >= own.id
        WHERE own.actor = receipts.actor
        AND receipts.accepted_at BETWEEN own.started_at AND own.ended_at
        AND later.ending IN ('landed', 'approved', 'review_requested', 'reverted')
    )
"""
# The search is bounded, so that it costs the same however long the journal is.
_REDONE_SINCE = f"""
    kind IN ('git.merge', 'memory.replace') AND {_CODE} IN ('conflict', 'stale_version')
    AND EXISTS (
        SELECT 1 FROM receipts AS later WHERE later.seq BETWEEN receipts.seq AND receipts.seq + 1000
        AND later.kind = receipts.kind AND later.actor IS receipts.actor
        AND later.status = 'applied'
    )
"""
# A fleet tries again and again, so only the last publish counts.
_PUBLISHED_SINCE = """
    kind = 'run.publish' AND EXISTS (
        SELECT 1 FROM receipts AS later
        WHERE later.seq BETWEEN receipts.seq + 1 AND receipts.seq + 1000
        AND later.kind = receipts.kind
    )
"""

_ONLY_ASKED = "kind IN ('project.check', 'project.try_check')"
# The command of which each is a step fails in the same words.
_TOLD_TWICE = "kind IN ('task.open_approval', 'run.merge_upstream')"
_AWAITS_A_PERSON = "json_extract(error, '$.details.needs_person') IS NOT NULL"

_ROUTINE = (
    _AWAITS_A_PERSON,
    _ONLY_ASKED,
    _TOLD_TWICE,
    _LOST_RACE,
    _LANDED_SINCE,
    _REDONE_SINCE,
    _PUBLISHED_SINCE,
)
ROUTINE = f"(({') OR ('.join(_ROUTINE)}))"
"""A refusal that needs no retry: its caller only asked, lost a race, or has since got on."""
