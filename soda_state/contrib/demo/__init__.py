"""The demo: real agents and a real worker, in a scratch repository."""
