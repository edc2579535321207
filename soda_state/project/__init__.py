"""A project: its identity, its checkouts and its state folder."""
