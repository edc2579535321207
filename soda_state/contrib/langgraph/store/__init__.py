"""LangGraph's checkpoints. Nothing here imports LangGraph, and the writer decodes no value."""
