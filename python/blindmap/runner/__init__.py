"""The one way from a user's events to scores: `runner` in memory, and `files` for files of any number."""
