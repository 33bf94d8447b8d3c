PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadgroup
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: setup book read edition stamp test test-slow lint lab sync bench spacy

setup: .venv/ready

book: .venv/ready
	$(BIN)/probebook build $(ARGS)

read: .venv/readable
	$(BIN)/probebook render

# Takes hours, and goes on where it stopped. Nothing else writes to book/edition.
edition: .venv/spacy
	$(BIN)/python -m probebook.cli.edition $(ARGS)

# After an edit to the code that computes: keep stored results, if the golden values are unmoved.
stamp: .venv/ready
	$(BIN)/python -m pytest --quiet tests/test_golden.py
	$(BIN)/python -m probebook.cli.stamp --write

test: .venv/ready
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/spacy
	$(PYTEST) -m slow $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The override makes JupyterLab open a .py file as the notebook that it is paired with.
lab: .venv/ready
	$(BIN)/jupytext --quiet --sync notebooks/*.py
	mkdir -p .venv/share/jupyter/lab/settings
	echo '{"@jupyterlab/docmanager-extension:plugin": {"defaultViewers": {"python": "Jupytext Notebook"}}}' \
		> .venv/share/jupyter/lab/settings/overrides.json
	JUPYTER_PREFER_ENV_PATH=1 PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter lab $(ARGS)

# Before a commit: bring each pair into step, and drop the outputs.
sync: .venv/ready
	$(BIN)/jupytext --quiet --sync notebooks/*.py
	$(BIN)/jupyter nbconvert --log-level WARN --clear-output --inplace notebooks/*.ipynb
	touch notebooks/*.py

bench: .venv/ready
	$(PIP) -c requirements.txt lmprobe==0.10.3 nnsight==0.8.1
	$(BIN)/python -m benchmarks.speed $(ARGS)

spacy: .venv/spacy

.venv/ready: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import platform as p, sys; sys.exit((p.system(), p.machine()) == ("Darwin", "x86_64") and "torch has no build for Intel Macs: Probebook needs Apple silicon.")'
	$(call install,requirements.txt)

.venv/readable: requirements-read.txt requirements.txt pyproject.toml
	$(call install,requirements-read.txt)

define install
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Probebook needs Python 3.11 to 3.14: set PYTHON=...")'
	@echo "Setting up .venv; the first time takes a few minutes."
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) -r $(1)
	$(PIP) --no-deps --editable .
	touch $@
endef

# The model is not a PyPI package: it comes from conda-forge, or else from its makers.
.venv/spacy: .venv/ready
	$(PIP) -c requirements.txt spacy==3.8.21
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --no-deps --prefix "$(CURDIR)/.venv/spacy-model" \
			--override-channels --channel conda-forge spacy-model-en_core_web_sm=3.8.0 && \
		echo "$(CURDIR)/.venv/spacy-model" \
			> "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/spacy-model.pth"; \
	else \
		$(BIN)/python -m spacy download en_core_web_sm; \
	fi
	$(BIN)/python -c 'from probebook.corpora import tagging; tagging.pipeline()'
	touch $@
