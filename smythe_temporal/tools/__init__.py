"""What agents can call: Python functions, MCP servers, skills and the engine's own tools."""
