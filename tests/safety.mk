.PHONY: soak stored-fixture

soak:: $(VENV) /usr/sbin/pgbouncer
	SOAK=1 $(BIN)/pytest -q --timeout=1800 tests/safety

stored-fixture: $(VENV)
	$(BIN)/python -m tests.safety.make_stored
