"""The Markdown file of each issue and spec."""
