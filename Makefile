# Every target creates .venv and installs into it when needed. Pass settings with ARGS="...".
PYTHON ?= python3
BIN := .venv/bin
# TORCH=cu126 takes that build of torch from PyTorch's own index, as an older NVIDIA driver needs.
TORCH_INDEX ?= https://download.pytorch.org/whl
TORCH_BUILD := $(if $(TORCH),.venv/.torch-$(TORCH))
TABLES := table1 table2 table3 table4 table5
# These two profiles need the libraries of pretrained networks.
FOR_PROFILE := .venv/.installed$(if $(filter profile=latent profile=pretrained,$(ARGS)),-pretrained)

.PHONY: help install demo photos $(TABLES) figures report gpu-report test test-gpu test-install test-paper test-slurm lint docs

help:
	@echo 'make install       only install; add TORCH=cu126 for an NVIDIA driver older than 580'
	@echo 'make demo          DELTA against Vanilla on candidate sets: a table and a picture'
	@echo 'make photos        clean CIFAR-10N and draw its classes, with pretrained networks'
	@echo 'make table1        run what Table 1 lacks and write it; also table2 to table5'
	@echo 'make figures       run what the figures lack and draw them'
	@echo 'make report        every table, figure and claim from the results so far, training nothing'
	@echo 'make gpu-report    try every method on a GPU and time it, in under 9 minutes'
	@echo 'make test          run the tests'
	@echo 'make test-gpu      every method, compiling, resuming and running out of memory, on a GPU'
	@echo 'make test-install  install a wheel and a git URL, and run the examples with them'
	@echo 'make test-paper    the slow ones: the paper profile, Inception, DINOv2, torch.compile'
	@echo 'make test-slurm    start a one-node SLURM on loopback, test the sweeps on it, and stop it'
	@echo 'make lint          ruff, mypy and import-linter'
	@echo 'make docs          build the manual into build/site'
	@echo 'Settings:          make table1 ARGS="profile=latent seeds=[0,1,2]"'

install: .venv/.installed

# set -f: the shell must not take seeds=[0,1,2] for a file pattern.
demo $(TABLES) figures: $(FOR_PROFILE)
	@set -f; $(BIN)/python -m benchmark.sweep +grid=$@ $(ARGS)

photos: .venv/.installed-pretrained
	@set -f; $(BIN)/python -m benchmark.sweep +grid=$@ $(ARGS)

report: .venv/.installed
	@set -f; $(BIN)/python -m benchmark.report $(ARGS)

gpu-report: .venv/.installed
	@set -f; $(BIN)/python -m benchmark.gpu $(ARGS)

test: .venv/.installed-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal \
		-o faulthandler_timeout=900 -o faulthandler_exit_on_timeout=true $(ARGS)

test-gpu: .venv/.installed-dev
	$(BIN)/python -m pytest tests/gpu --numprocesses auto --maxprocesses 8 --dist worksteal $(ARGS)

test-install: .venv/.installed-dev
	$(BIN)/python -m pytest tests/install $(ARGS)

test-paper: .venv/.installed-dev
	$(BIN)/python -m pytest tests/paper --numprocesses 2 --dist worksteal $(ARGS)

test-slurm: .venv/.installed-dev
	$(BIN)/python -m pytest tests/slurm --numprocesses 4 --dist loadgroup $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed-dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict --site-dir build/site

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "delta-bench needs Python 3.11, 3.12 or 3.13. Name one: make PYTHON=python3.11 ...")'
	@$(PYTHON) -m venv .venv

.venv/.torch-%: | $(BIN)/pip
	@$(BIN)/python -m pip install --force-reinstall --index-url $(TORCH_INDEX)/$* \
		$(shell grep -oE '"torch(vision)?>=[^"]*"' pyproject.toml) >&2
	@rm -f .venv/.torch-* && touch $@

# The install talks on stderr, so that stdout stays clean for format=json.
.venv/.installed: pyproject.toml $(TORCH_BUILD) | $(BIN)/pip
	@echo 'Installing into .venv; torch is a large download.' >&2
	@$(BIN)/python -m pip install --editable . >&2
	@touch $@

.venv/.installed-pretrained: pyproject.toml $(TORCH_BUILD) | $(BIN)/pip
	@echo 'Installing into .venv, with the libraries of pretrained networks.' >&2
	@$(BIN)/python -m pip install --editable '.[pretrained]' >&2
	@touch $@ .venv/.installed

.venv/.installed-dev: pyproject.toml $(TORCH_BUILD) | $(BIN)/pip
	@echo 'Installing into .venv, with the test tools; torch is a large download.' >&2
	@$(BIN)/python -m pip install --editable '.[dev]' >&2
	@touch $@ .venv/.installed .venv/.installed-pretrained
