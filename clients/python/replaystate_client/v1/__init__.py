"""Generated messages. `make generate` writes them."""
