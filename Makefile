PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
CORPUS := corpora/external/spamassassin
DEMO := --model build/demo/model.npz
BENCH := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.bench

.PHONY: demo test lint man tokens corpora eval accuracy compare ablation bench durability

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: $(READY)
	rm -rf build/demo
	$(BIN)/spamnb train $(DEMO) corpora/demo/Maildir
	$(BIN)/spamnb classify $(DEMO) corpora/demo/unseen
	$(BIN)/spamnb explain $(DEMO) --top 5 corpora/demo/unseen/spam-english.eml
	$(BIN)/spamnb explain $(DEMO) --top 5 corpora/demo/unseen/ham-chinese.eml

test: $(READY)
	$(BIN)/pytest -q --numprocesses auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict spamnb
	$(BIN)/lint-imports

man: $(READY)
	$(BIN)/python -m tests.manual > docs/spamnb.1

tokens: $(READY)
	$(BIN)/python -m tests.samples

$(CORPUS)/shuffled.index: | $(READY)
	$(BENCH).fetch_corpus

corpora: $(READY) $(CORPUS)/shuffled.index

eval: corpora
	$(BIN)/spamnb eval --index $(CORPUS)/time.index

accuracy: corpora
	$(BENCH).household
	$(BENCH).accuracy
	$(BENCH).unfamiliar
	$(BENCH).habits
	$(BENCH).upgrades
	$(BENCH).additions
	$(BENCH).disguises
	$(BENCH).browser
	$(BENCH).site_model
	$(BENCH).users newcomer
	$(BENCH).sorting

compare: corpora
	$(BENCH).household
	$(BENCH).compare

ablation: corpora
	$(BENCH).ablation $(VARY)

bench: corpora
	$(BENCH).speed
	$(BENCH).interfaces
	$(BENCH).users costs

durability: $(READY)
	$(BENCH).durability
	$(BENCH).hostile
	$(BENCH).sweeps
	$(BENCH).month
