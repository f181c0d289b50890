"""The search: its loop, its result and its saved form."""
