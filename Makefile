PYTHON ?= python3
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
OUTPUT ?= demo-output

# With a conda tool, the test environment also holds R and Ipopt. It must be activated, as `run`
# does: otherwise rpy2 loads whichever R is on PATH.
ifneq ($(CONDA),)
ENV := .conda-test
RUN := $(CONDA) run $(if $(filter conda,$(notdir $(CONDA))),--no-capture-output) -p $(CURDIR)/$(ENV)
else
ENV := .venv-test
RUN := env PATH="$(CURDIR)/$(ENV)/bin:$(PATH)"
endif

.PHONY: demo test vignettes benchmarks

demo: .venv/ready
	.venv/bin/python examples/demo.py 100 "$(OUTPUT)"

test: $(ENV)/ready
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports
	$(RUN) python -m pytest -n auto --dist loadfile

vignettes: $(ENV)/ready
	$(RUN) python -m vignettes

benchmarks: $(ENV)/ready
	$(CONDA) install -q -y -p $(CURDIR)/$(ENV) --override-channels -c conda-forge \
		r-glmnet r-islr r-robusthd
	$(RUN) python -m pip install -q -e ".[bench]"
	$(RUN) python -m benchmarks --write

.venv/ready: setup.cfg
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install -q -e .
	touch $@

.venv-test/ready: setup.cfg
	$(PYTHON) -m venv .venv-test
	.venv-test/bin/python -m pip install -q -e ".[test,files,ipopt,cluster]"
	touch $@

.conda-test/ready: setup.cfg
	$(CONDA) create -q -y -p $(CURDIR)/.conda-test --override-channels -c conda-forge \
		python=3.12 pip r-base r-e1071 r-pls r-robustbase rpy2 ipopt \
		r-aer r-emmeans r-estimatr r-faraway r-fixest r-islr r-mass r-mgcv r-reticulate r-sandwich
	$(RUN) python -m pip install -q -e ".[test,files,ipopt,cluster,r]"
	touch $@
