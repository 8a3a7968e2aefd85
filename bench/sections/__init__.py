"""Each module measures one subject, and its `run` yields tables."""
