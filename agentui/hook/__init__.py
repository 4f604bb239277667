"""Claude Code's hook. It starts anew for every call, so it imports only the standard library and the client."""
