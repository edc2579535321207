"""The snapshot's Markdown.

`Snapshot.as_text` calls this package, so it uses `commands` only in annotations.
"""
