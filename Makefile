# Each target makes the virtual environment that it needs, under .venv/.
PYTHON ?= python3
LIGHT := .venv/light/bin
HEAVY := .venv/heavy/bin
KERAS := .venv/keras/bin

# The tests start many processes, and each would compile aiotb anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-heavy test-board test-versions test-oldest-extras lint benchmark reference schema

demo: .venv/light/ready
	PATH="$(CURDIR)/$(LIGHT):$$PATH" python examples/sweep.py

test: .venv/light/ready
	$(LIGHT)/pytest -q -n 2 -m "not slow"

# The examples, the manual's snippets, and the other tests that start many processes.
test-slow: .venv/light/ready
	$(LIGHT)/pytest -q -n 2 -m slow

# torch, the frameworks, Ray and object stores. TensorFlow changes how TensorBoard behaves, so the
# one test that needs it has an environment to itself.
test-heavy: .venv/heavy/ready .venv/keras/ready .venv/azurite/ready
	$(HEAVY)/pytest -q tests/heavy --ignore tests/heavy/test_keras.py
	$(KERAS)/pytest -q tests/heavy/test_keras.py

# Other Pythons, the oldest dependencies, and installs from a wheel and from a git URL.
test-versions:
	PYTHON=$(PYTHON) bash .ci/versions

# Every extra at the lowest version that pyproject.toml allows.
test-oldest-extras:
	PYTHON=$(PYTHON) bash .ci/oldest-extras

# The board's JavaScript, its pages in Chromium, and the oldest TensorBoard.
test-board: .venv/light/ready
	PYTHON=$(PYTHON) bash .ci/board

lint: .venv/heavy/ready
	$(HEAVY)/ruff check .
	$(HEAVY)/ruff format --check .
	$(HEAVY)/mypy --strict
	$(HEAVY)/lint-imports

benchmark: .venv/heavy/ready
	$(HEAVY)/python -m benchmarks

# docs/reference/ and the pin of the public names. `make test` fails while either is stale.
reference: .venv/light/ready
	$(LIGHT)/python -m tests.support.reference
	$(LIGHT)/python -m tests.test_public_api > tests/fixtures/public-api.txt

schema: .venv/light/ready
	$(LIGHT)/python -m grpc_tools.protoc -Iaiotb/format \
		--descriptor_set_out=aiotb/format/schema.binpb schema.proto plugins.proto

# Microsoft's emulator of Azure Storage. Later versions need Node.js 22.
.venv/azurite/ready:
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .venv/azurite azurite@3.35.0
	touch $@

.venv/%/ready: pyproject.toml .ci/%.txt
	$(PYTHON) -m venv .venv/$*
	.venv/$*/bin/pip install --quiet -r .ci/$*.txt
	touch $@
