"""LangGraph's threads: their commands, handlers, store and saver, and `thread import`.

Only `saver` imports LangGraph, so the rest works without that extra.
"""
