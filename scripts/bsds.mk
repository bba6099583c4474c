# The experiments on BSDS500: trained on train, scored on $(SPLIT).
B := $(OUT)/bsds/$(SPLIT)
TAGGERS := $(OUT)/bsds/models
TRAINING = '$(BSDS)/data/images/train' --truth '$(BSDS)/data/groundTruth/train'
BSDS_IMAGES = '$(BSDS)/data/images/$(SPLIT)'
BSDS_TRUTH = '$(BSDS)/data/groundTruth/$(SPLIT)'
SCORE = $(TMSEG) evaluate --truth $(BSDS_TRUTH) -o $@ >/dev/null

.PHONY: bsds bsds-gmm bsds-maxent bsds-deep
bsds: bsds-gmm bsds-maxent
bsds-gmm: $B/gmm/report.md
bsds-maxent: $B/maxent.txt
bsds-deep: $B/deep.txt
bsds-gmm bsds-maxent bsds-deep:
	@cat $<

ifneq ($(filter bsds% $(OUT)/bsds/%,$(MAKECMDGOALS)),)
$(if $(shell test -d $(BSDS_IMAGES) && echo found),,$(error no $(BSDS_IMAGES): run make data, or set BSDS=DIR))
SPLIT_STAMP := $(call stamp,$B/stamps/split,,$(BSDS_IMAGES) $(BSDS_TRUTH))
TRAIN_STAMP := $(call stamp,$(TAGGERS)/stamps/train,,$(filter-out --truth,$(TRAINING)))

$B/gmm/report.md: $(SPLIT_STAMP) \
		$(call stamp,$B/stamps/gmm,$(SEEDS),configs/superpixel-gmm.toml) | $(INSTALLED)
	@mkdir -p $(@D)
	$(PY) scripts/bsds_gmm.py $(BSDS_IMAGES) $(BSDS_TRUTH) $(@D) $(SEEDS) >$@

# $(call tagger,NAME,FLAGS). Each adds one group of features to the one before it.
define tagger
VARIANTS += $1
$(TAGGERS)/$1.npz: $(TRAIN_STAMP) \
		$(call stamp,$(TAGGERS)/stamps/$1,$2,configs/maxent.toml) | $(INSTALLED)
	$(TMSEG) maxent-train $$(TRAINING) $2 -o $$@
endef
SLIDES := --config configs/maxent.toml
comma := ,
$(eval $(call tagger,slides-brightness,$(SLIDES) --without prewitt$(comma)canny$(comma)pattern$(comma)laws))
$(eval $(call tagger,slides+prewitt,$(SLIDES) --without canny$(comma)pattern$(comma)laws))
$(eval $(call tagger,slides+canny,$(SLIDES) --without pattern$(comma)laws))
$(eval $(call tagger,slides+pattern,$(SLIDES) --without laws))
$(eval $(call tagger,slides,$(SLIDES)))
$(eval $(call tagger,local-brightness,--without colour$(comma)texture$(comma)context))
$(eval $(call tagger,local+colour,--without texture$(comma)context))
$(eval $(call tagger,local+texture,--without context))
$(eval $(call tagger,local,))

$(VARIANTS:%=$B/%.npz): $B/%.npz: $(TAGGERS)/%.npz $(SPLIT_STAMP)
	$(TMSEG) maxent-predict $(BSDS_IMAGES) --model $< -o $@

$B/dinov2.npz $B/dinov2-linear.npz: $B/%.npz: tmseg/models/%.npz $(SPLIT_STAMP) | $(INSTALLED)
	$(TMSEG) maxent-predict $(BSDS_IMAGES) --model $* -o $@

$(patsubst %,$B/%.json,$(VARIANTS) dinov2 dinov2-linear): %.json: %.npz
	$(SCORE) $<

$B/local-regions.json $B/dinov2-regions.json: %-regions.json: %.npz
	$(TMSEG) regions $< | $(SCORE)

# Where segment cuts.
$B/local-cut.json $B/dinov2-cut.json: $B/%-cut.json: $B/%.npz
	$(TMSEG) regions $< --threshold \
	  $$($(PY) -c 'import tmseg.segmenters.contours as c; print(c.threshold_of(c.open_tagger("$*").header.facts))') | $(SCORE)

$B/canny.json: $(SPLIT_STAMP) | $(INSTALLED)
	$(PY) scripts/canny.py $(BSDS_IMAGES) | $(SCORE)

$B/gPb-owt-ucm.json: $(SPLIT_STAMP) | $(INSTALLED)
	$(SCORE) '$(BSDS)/ucm2/$(SPLIT)'

PEERS := $B/canny.json $(shell test -d '$(BSDS)/ucm2/$(SPLIT)' && echo $B/gPb-owt-ucm.json)
$B/maxent.txt: $(patsubst %,$B/%.json,$(VARIANTS) local-regions local-cut) $(PEERS)
$B/deep.txt: $(patsubst %,$B/%.json,dinov2-linear dinov2 dinov2-regions dinov2-cut) $(PEERS)
$B/maxent.txt $B/deep.txt:
	$(PY) scripts/table.py 'boundary_ods boundary_ois boundary_ap covering pri vi' $^ \
	  --plot $(@:.txt=.png) slides local dinov2 canny gPb-owt-ucm >$@
endif
