"""`soda-state relay`: errands from Redis into each project's queue, and receipts back.

A `Lane` for each project reads its Dramatiq queue in order. Its `Intake` puts the commands in
`queue.db`, and its `Desk` sees to whoever waits for a reply.
"""
