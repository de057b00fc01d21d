# Each target sets up what it needs in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
RUN := $(VENV)/bin/python

.PHONY: demo test lint sweep bench clean

demo: $(VENV)/with-base
	$(RUN) examples/iterative_layer.py

test: lint
	$(RUN) -m compileall -q src
	$(RUN) -m pytest -q -n auto --dist worksteal
	$(RUN) tools/each_jax.py

lint: $(VENV)/with-test
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	$(RUN) -m mypy

# The long runs: random programs from a new seed, and every conformance case. Allow two hours.
PROGRAMS ?= 5000
sweep: $(VENV)/with-test
	PYTHONPATH=tests $(RUN) -m random_programs --count $(PROGRAMS) --reduce
	$(RUN) -m pytest -q -n auto --dist worksteal -m sweep

# Nothing else should run meanwhile. `firmware`, `microcontroller`, `fpga` and `circuits` need more tools, and say which.
BENCHMARKS := race scalar_loops containers primitives call_overhead compile_time peak_memory \
	dynamic_shapes gradients products linalg vector_math exported portable_c javascript
bench: $(VENV)/with-bench
	for name in $(BENCHMARKS); do \
		echo "== $$name"; $(RUN) benchmarks/$$name.py || exit 1; \
	done

clean:
	rm -rf $(VENV) build dist .mypy_cache .pytest_cache .ruff_cache

$(RUN):
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-base: pyproject.toml | $(RUN)
	$(RUN) -m pip install -q -e .
	touch $@

$(VENV)/with-%: pyproject.toml | $(RUN)
	$(RUN) -m pip install -q -e '.[$*]'
	touch $@
