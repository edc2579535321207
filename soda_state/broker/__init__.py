"""What a remote client and the relay share: Redis, the Dramatiq queue and its messages."""
