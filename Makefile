# Needs only Python 3.11 to 3.13, git and make. uv is installed into .tools if it is missing.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --frozen --extra dask --extra onnx

.PHONY: run test lint gpu

run: | $(UV)
	$(RUN) dvc repro

# Unsorted, the long system tests start early, and both workers end together.
test: | $(UV)
	$(RUN) pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: | $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

# The other targets only ever add packages, so they leave these in place.
gpu: | $(UV)
	$(UV) sync --frozen --inexact --extra gpu

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
