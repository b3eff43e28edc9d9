PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: demo test install lint pins

demo: install
	$(BIN)/embodied train push_t

test: install
	$(BIN)/pytest

install: .venv/installed

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# opencv-python and pygame would install over their headless and community twins.
pins: $(UV)
	$(UV) pip compile pyproject.toml --all-extras --universal --python-version 3.12 --quiet \
		--no-header --no-annotate --no-emit-package opencv-python --no-emit-package pygame \
		--output-file requirements.txt

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv==0.14.0

# Without bytecode, the first import of torch or lerobot takes half a minute.
.venv/installed: pyproject.toml requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --python $(BIN)/python --compile-bytecode --no-deps -r requirements.txt -e .
	touch $@
