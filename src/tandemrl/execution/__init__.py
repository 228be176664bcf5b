"""How the one update is run: `plan` chooses the route, and `engine` takes it."""
