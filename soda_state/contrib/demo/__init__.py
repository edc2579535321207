"""The demo: a real fleet with a scripted agent, in a scratch repository."""
