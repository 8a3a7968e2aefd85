"""Code generated from the proto by `make generate`."""
