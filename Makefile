PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# One thread for each of two workers, which would otherwise fight over the cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

.PHONY: setup demo test test-slow test-versions lint docs wide reference pair-network fuzz

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q pytest_realism  # as pip does, except in an editable install
	touch $@

# imgaug 0.4 needs numpy 1.23, which has wheels up to Python 3.11.
.venv-imgaug:
	$(PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet imgaug==0.4.0 numpy==1.23.5 'opencv-python<4.9' \
		'scipy<1.12' 'scikit-image<0.22' 'matplotlib<3.8' 'pillow<11'

demo: $(READY)
ifdef DATA
	$(BIN)/realism check "$$DATA" $(if $(CONDITION),--condition "$$CONDITION") --html build/demo/report.html
else
	$(BIN)/python examples/simulator/demo.py
	$(BIN)/python -m examples.photographs
endif

test: $(READY)
	$(PYTEST) -m 'not slow'

test-slow: $(READY)
	$(PYTEST) -m slow

test-versions:
	.ci/versions

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python -m docs.generate

fuzz: $(READY)
	REALISM_MUTATIONS=2500 $(BIN)/pytest -k mutated

wide: $(READY)
	$(BIN)/python -m benchmarks.wide.download

reference: wide .venv-imgaug
	$(BIN)/python -m training.references
	$(BIN)/python -m training.realism
	$(BIN)/python -m training.damage

pair-network: $(READY)
	$(BIN)/python -m training.pairs

bench-cascade bench-damage bench-wide: wide
bench-acting bench-wide bench-pairs bench-study: .venv-imgaug

bench-%: $(READY)
	$(BIN)/python -m benchmarks.$*
