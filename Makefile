# Needs only Python 3.11 to 3.13, git and make. uv is installed into .tools if it is missing.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --frozen --all-extras

.PHONY: run test lint

run: | $(UV)
	$(RUN) dvc repro

test: | $(UV)
	$(RUN) pytest -n 2 --dist loadfile

lint: | $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
