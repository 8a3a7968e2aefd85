CONVERSATIONS ?= 1000

.PHONY: simulate

simulate: $(VENV)
	$(BIN)/python -m tests.simulation.run $(CONVERSATIONS)
