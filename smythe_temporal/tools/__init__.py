"""MCP sessions, Python tools and skills."""
