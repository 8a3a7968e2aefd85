"""The pass over a history, and what is kept of it for the next step."""
