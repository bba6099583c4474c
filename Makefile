# The options go here, since macOS's make 3.81 ignores .SHELLFLAGS.
SHELL := bash -eu -o pipefail
.DELETE_ON_ERROR:
.SUFFIXES:

PYTHON ?= python3
VENV ?= .venv
OUT ?= out
DATA ?= data
MSRC ?= $(DATA)/MSRC_ObjCategImageDatabase_v2
BSDS ?= $(DATA)/BSR/BSDS500
OWN ?= $(DATA)/own
SPLIT ?= val
SEEDS ?= 0 1 2
TORCH ?= torch==2.13.0

PY := $(VENV)/bin/python
TMSEG := $(VENV)/bin/tmseg
INSTALLED := $(VENV)/.installed

.PHONY: help demo demo-deep test lint data models taught
.PHONY: bench bench-scale bench-learn bench-objects bench-paint bench-large bench-release
.PHONY: bench-tracks bench-cores
help:
	@echo 'demo                       segment sample photographs'
	@echo 'test, lint                 check the code'
	@echo 'data                       download MSRC and BSDS500 into $(DATA)/'
	@echo 'msrc, msrc-study           the topic-mask paper            [MSRC=DIR]'
	@echo 'msrc-deep, msrc-segment    default and texture topics      [MSRC=DIR]'
	@echo 'own-topics                 default topics on other sets    [OWN=DIR]'
	@echo 'bsds-gmm, bsds-maxent      mixtures; boundaries (bsds: both) [BSDS=DIR SPLIT=val]'
	@echo 'bsds-deep                  DINOv2 boundaries               [BSDS=DIR SPLIT=val]'
	@echo 'models                     rebuild the shipped taggers     [BSDS=DIR]'
	@echo 'model-objects              train the shipped network again [DATA=DIR]'
	@echo 'model-clicks               train the network of paint      [DATA=DIR]'
	@echo 'taught, bench-learn        learn: accuracy; beside peers   [OWN=DIR MSRC=DIR]'
	@echo 'bench-objects, bench-paint objects beside peers; painting  [OWN=DIR]'
	@echo 'bench-tracks               simulated films, beside laptrack'
	@echo 'bench-large, bench-release up to a gigapixel; beside 0.3.0 [OWN=DIR MSRC=DIR]'
	@echo 'bench-cores                what a second core gives        [MSRC=DIR]'
	@echo 'bench, bench-scale         speed and memory                [MSRC=DIR BSDS=DIR]'

$(INSTALLED): pyproject.toml
	test -x $(PY) || $(PYTHON) -m venv $(VENV)
	$(PY) -m pip install -q -e '.[dev]'
	touch $@

$(INSTALLED)-deep: $(INSTALLED)
	$(PY) -m pip install -q '$(TORCH)' -e '.[deep]'
	touch $@

$(INSTALLED)-cluster: $(INSTALLED)
	$(PY) -m pip install -q -e '.[cluster]'
	touch $@

demo: | $(INSTALLED)
	$(PY) scripts/demo.py $(OUT)/demo

demo-deep: demo

test: | $(INSTALLED)
	$(PY) -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: | $(INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

data: | $(INSTALLED)
	$(PY) scripts/download.py '$(DATA)'

.PHONY: model-local model-dinov2 model-objects model-clicks
models: model-local model-dinov2
# The first stage leaves own/ out, so that its weights can be tested on kinds that they never saw.
model-objects: | $(INSTALLED)-deep
	mkdir -p $(OUT)/network
	PYTHONPATH=scripts $(PY) -m network '$(DATA)' $(OUT)/network/first.npz --steps 4000 --without-own
	PYTHONPATH=scripts $(PY) -m network '$(DATA)' $(OUT)/network/second.npz --steps 8000 --seed 1 \
	  --start $(OUT)/network/first.pt
	PYTHONPATH=scripts $(PY) -m network.polish '$(DATA)' $(OUT)/network/second.npz $(OUT)/network/third.npz
	cp $(OUT)/network/third.npz tmseg/models/objects.npz
model-clicks: | $(INSTALLED)
	PYTHONPATH=scripts $(PY) -m click_network '$(DATA)'
model-local: | $(INSTALLED)
	$(TMSEG) maxent-train $(TRAINING) --features local -o tmseg/models/local.npz
# On a CPU without bfloat16 instructions, FLOATS=float32 is faster.
FLOATS ?= bfloat16
model-dinov2: | $(INSTALLED)-deep
	rm -f $(OUT)/head/head.npz
	PYTHONPATH=scripts $(PY) -m head '$(BSDS)' $(OUT)/head $(FLOATS) tmseg/models/dinov2.npz

# The peers get an environment of their own. The second line's own dependencies would replace ours.
BENCH_VENV ?= .venv-bench
FOR_PEERS := catboost einops magicgui napari napari-annotation-project napari-guitils omegaconf \
  pyqt5 qtpy zarr fastremap fill_voids natsort
$(BENCH_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/python -m pip install -q '$(TORCH)' -e '.[deep]' tomotopy higra laptrack $(FOR_PEERS)
	$(BENCH_VENV)/bin/python -m pip install -q --no-deps pyEdgeEval napari-convpaint==1.2.0 'cellpose<4'
	touch $@

bench: | $(BENCH_VENV)/.installed
	MAKEFLAGS= PYTHONPATH=scripts $(BENCH_VENV)/bin/python -m bench '$(MSRC)' '$(BSDS)' $(PARTS)

taught: | $(INSTALLED)
	MAKEFLAGS= $(PY) scripts/taught.py '$(OWN)' '$(MSRC)' --seeds $(SEEDS)

bench-learn: | $(BENCH_VENV)/.installed
	MAKEFLAGS= PYTHONPATH=scripts $(BENCH_VENV)/bin/python -m bench.learning '$(OWN)'

bench-objects: | $(BENCH_VENV)/.installed
	MAKEFLAGS= PYTHONPATH=scripts $(BENCH_VENV)/bin/python -m bench.objects '$(OWN)'
	MAKEFLAGS= PYTHONPATH=scripts $(BENCH_VENV)/bin/python -m bench.bodies '$(OWN)'
	MAKEFLAGS= PYTHONPATH=scripts $(BENCH_VENV)/bin/python -m bench.counting '$(OWN)'

bench-tracks: | $(BENCH_VENV)/.installed
	MAKEFLAGS= PYTHONPATH=scripts $(BENCH_VENV)/bin/python -m bench.tracks --timing

bench-paint: | $(INSTALLED)
	MAKEFLAGS= PYTHONPATH=scripts $(PY) -m bench.painting '$(OWN)'
	MAKEFLAGS= PYTHONPATH=scripts $(PY) -m bench.correcting '$(OWN)' --whole

bench-large: | $(INSTALLED)
	mkdir -p $(OUT)
	MAKEFLAGS= PYTHONPATH=scripts $(PY) -m bench.large $(OUT)

bench-release: | $(INSTALLED)
	MAKEFLAGS= PYTHONPATH=scripts $(PY) -m bench.release '$(OWN)' '$(MSRC)'

bench-cores: | $(INSTALLED)
	MAKEFLAGS= PYTHONPATH=scripts $(PY) -m bench.stages '$(MSRC)'

bench-scale: | $(INSTALLED)
	MAKEFLAGS= PYTHONPATH=scripts $(PY) -m bench.scale '$(MSRC)' $(OUT)/bench-scale

# $(call stamp,PATH,FLAGS,SOURCES) is a file named after a digest of the flags and of the sources:
# files, folders and CONFIG.toml:TABLE. What depends on it is remade only when those change.
stamp = $1.$(shell $(PYTHON) scripts/stamp.py '$2' $3).stamp
%.stamp:
	@mkdir -p $(@D) && rm -f $(basename $*).*.stamp && touch $@

include scripts/msrc.mk scripts/bsds.mk
