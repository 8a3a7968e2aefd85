"""Keeps LLM providers' private reasoning state, and restores it where it is valid."""
