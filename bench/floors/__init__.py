"""Servers that do less than the service may, to show what stands between it and the goals."""

TOKEN = "of-a-floor"
