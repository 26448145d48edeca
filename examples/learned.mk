# For tasks that have features and outcomes, but no P(success):
#   make -f learned.mk TASKS=tasks.parquet FEATURES='repo,judge_*' CALIBRATE='--method cascade'
TASKS ?= cascade.csv
FEATURES ?= block_*
CALIBRATE ?= --method cascade --costs 1,3,20
OUT ?= out/learned
MODEL := --model $(OUT)/model.json

.PHONY: all gate
.SECONDARY:

all: $(OUT)/routes.parquet gate

# The model must not have seen the tasks that calibrate or test it.
%/train.parquet %/cal.parquet %/test.parquet: $(TASKS)
	@mkdir -p $*
	cp split $< --into $*/train.parquet=0.4 --into $*/cal.parquet=0.4 --into $*/test.parquet=0.2

$(OUT)/model.json: $(OUT)/train.parquet
	cp fit $< --features '$(FEATURES)' -o $@

$(OUT)/thresholds.json: $(OUT)/cal.parquet $(OUT)/model.json
	cp calibrate $< $(MODEL) $(CALIBRATE) -o $@

$(OUT)/routes.parquet: $(OUT)/test.parquet $(OUT)/thresholds.json
	cp route $< -t $(OUT)/thresholds.json $(MODEL) -o $@

gate: $(OUT)/test.parquet $(OUT)/thresholds.json
	cp evaluate $< -t $(OUT)/thresholds.json $(MODEL) --gate significant -o $(OUT)/report.html
