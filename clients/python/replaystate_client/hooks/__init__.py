"""Hooks for provider SDKs. A module that needs an SDK is imported only when it is used."""
