"""All that crosses the local door, as frozen values. docs/adapters.md explains the fields."""
