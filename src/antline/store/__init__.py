"""The node's SQLite store. All SQL is in `sql`, and each format is a script in `migrations`."""
