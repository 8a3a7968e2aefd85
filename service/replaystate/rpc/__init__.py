"""The gRPC edge: authentication, limits, error mapping, metrics and the server itself."""
