# The experiments on MSRC. Each variable below adds flags to one stage.
TOPIC_CONFIG ?= configs/topic-masks.toml
LIST ?= configs/msrc-paper140.txt
CODEBOOK ?=
LDA ?=
SLDA ?=
F_MASK ?= --method frequency --size 3 --iterations 1
C_MASK_LDA ?= --size 9
C_MASK_SLDA ?=

M := $(OUT)/msrc
MSRC_IMAGES = '$(MSRC)/Images' --only $(LIST)
MSRC_TRUTH = --truth '$(MSRC)/GroundTruth'
# $(call seeded,NAMES,SUFFIX): each name's file for each seed.
seeded = $(foreach seed,$(SEEDS),$(foreach name,$1,$M/$(seed)/$(name)$2))

.PHONY: msrc msrc-study msrc-segment msrc-deep
msrc: $M/paper.txt
msrc-study: $M/study/report.md
msrc-segment: $M/segment.txt
msrc-deep: $M/deep.txt
msrc msrc-study msrc-segment msrc-deep:
	@cat $<

ifneq ($(filter msrc% $M/%,$(MAKECMDGOALS)),)
$(if $(shell test -d '$(MSRC)/Images' && echo found),,$(error no $(MSRC)/Images: run make data, or set MSRC=DIR))
IMAGES_STAMP := $(call stamp,$M/stamps/images,,'$(MSRC)/Images' $(LIST))
TRUTH_STAMP := $(call stamp,$M/stamps/truth,,'$(MSRC)/GroundTruth')
SEEDS_STAMP := $(call stamp,$M/stamps/seeds,$(SEEDS))

$(call seeded,words,.npz): $M/%/words.npz: $(IMAGES_STAMP) \
		$(call stamp,$M/stamps/codebook,$(CODEBOOK),$(TOPIC_CONFIG):codebook) | $(INSTALLED)
	$(TMSEG) codebook $(MSRC_IMAGES) --config $(TOPIC_CONFIG) --seed $* $(CODEBOOK) \
	  | $(TMSEG) quantize $(MSRC_IMAGES) --codebook - -o $@

# $(call stage,NAME,INPUT,COMMAND,FLAGS)
define stage
$(call seeded,$1,.npz): $M/%/$1.npz: $M/%/$2.npz $(call stamp,$M/stamps/$1,$4,$(TOPIC_CONFIG):$3)
	$(TMSEG) $3 $$< --config $(TOPIC_CONFIG) --seed $$* $4 -o $$@
endef
$(eval $(call stage,lda,words,fit-lda,$(LDA)))
$(eval $(call stage,slda,words,fit-slda,$(SLDA)))
$(eval $(call stage,lda+F,lda,mask,$(F_MASK)))
$(eval $(call stage,slda+F,slda,mask,$(F_MASK)))
$(eval $(call stage,lda+C,lda,mask,$(C_MASK_LDA)))
$(eval $(call stage,slda+C,slda,mask,$(C_MASK_SLDA)))

PAPER := lda lda+F lda+C slda slda+F slda+C
$(call seeded,$(PAPER),.json): %.json: %.npz $(TRUTH_STAMP)
	$(TMSEG) evaluate $< $(MSRC_TRUTH) -o $@ >/dev/null

$M/paper.txt: $(call seeded,$(PAPER),.json) $(SEEDS_STAMP)
	$(PY) scripts/table.py 'pair_f1 ari accuracy miou class_f1' $(filter %.json,$^) >$@

$M/study/report.md: $(call seeded,lda slda,.npz) $(TRUTH_STAMP) $(SEEDS_STAMP)
	@mkdir -p $(@D)
	$(PY) scripts/msrc_study.py '$(MSRC)' $(@D) $(addprefix $M/,$(SEEDS)) >$@

$M/segment.txt: $(IMAGES_STAMP) $(TRUTH_STAMP) $(SEEDS_STAMP) | $(INSTALLED)
	$(PY) scripts/msrc_segment.py '$(MSRC)' $(LIST) $(SEEDS) >$@

$M/deep.txt: $(IMAGES_STAMP) $(TRUTH_STAMP) $(SEEDS_STAMP) | $(INSTALLED)
	$(PY) scripts/topic_study.py '$(OWN)' '$(MSRC)' --sets msrc --seeds $(SEEDS) >$@
endif

# The same table for each set in a folder: NAME/{teach,check}/{images,masks} and a class list.
OWN ?= $(DATA)/own
.PHONY: own-topics
own-topics: | $(INSTALLED)
	$(PY) scripts/topic_study.py '$(OWN)' '$(MSRC)' --seeds $(SEEDS)
