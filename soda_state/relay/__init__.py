"""`soda-state relay`: requests from Redis into each project's queue, and receipts back.

A `RelayThread` for each project reads its Dramatiq queue in order. Its `Forwarder` puts the
commands in `queue.db`, and its `Responder` replies to the callers that wait. `broker.protocol` has
the messages of our own clients, and `actor` those of programs that use only Dramatiq.
"""
