# atheris has an environment of its own, since it is not built for every Python and platform.
FUZZ := $(TOOLS)/fuzz

.PHONY: soak soak-inputs soak-growth soak-atheris soak-invariants

toolchain: $(FUZZ)/.installed

soak:: soak-invariants soak-inputs soak-atheris soak-growth

soak-invariants: $(VENV)
	STORIES=200 $(BIN)/pytest -q --timeout=0 tests/replay/invariants

soak-inputs: $(VENV)
	$(BIN)/python -m tests.fuzz.campaign 100000

soak-atheris: $(FUZZ)/.installed
	$(FUZZ)/bin/python -m tests.fuzz.guided split -max_total_time=120 -verbosity=0
	$(FUZZ)/bin/python -m tests.fuzz.guided assemble -max_total_time=120 -verbosity=0

soak-growth: $(VENV)
	$(BIN)/python -m tests.fuzz.growth

$(FUZZ)/.installed: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(FUZZ)
	$(UV) pip install --quiet --python $(FUZZ) -c constraints.txt atheris==3.0.0 -e .
	touch $@
