"""The MCP server, whose tools are derived from the definitions of commands and queries."""
