# `make fuzz`: a brief round of each target, from a fixed seed.
# For a longer one: make fuzz FUZZ_RUNS=10000000 FUZZ_SEED=0 FUZZ_TARGETS=line_table

FUZZ_RUNS ?= 10000
FUZZ_SEED ?= 1
FUZZ_SOURCES := $(wildcard tests/fuzz/fuzz_*.c tests/fuzz/heap/fuzz_*.c)
FUZZ_TARGETS ?= $(patsubst fuzz_%.c,%,$(notdir $(FUZZ_SOURCES)))
FUZZ_PACKAGES := clang libclang-rt-dev binutils python3 rustc

# Older clangs lack the macro by which our guards know to leave faults to the sanitizer.
FUZZ_CFLAGS := -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined \
	-fno-sanitize-recover=all -D__SANITIZE_ADDRESS__=1
FUZZ_OUTPUT := $(BUILD)/obj/fuzz
FUZZ_ROUNDS := $(FUZZ_TARGETS:%=fuzz-round-%)

# Each of their runs makes a page cache, which is slow under the sanitizer.
fuzz-round-go fuzz-round-heap fuzz-round-hotspot fuzz-round-image fuzz-round-unwind: FUZZ_RUNS = 2000
fuzz-round-core fuzz-round-recording fuzz-round-values: FUZZ_RUNS = 2000

.PHONY: fuzz $(FUZZ_ROUNDS)

fuzz:
	@packaging/need-packages $(BUILD_PACKAGES) $(FUZZ_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going BUILD=$(BUILD)/fuzz CC=clang CFLAGS='$(FUZZ_CFLAGS)' \
		$(FUZZ_ROUNDS)

$(foreach source,$(FUZZ_SOURCES),$(eval \
	$(FUZZ_OUTPUT)/$(notdir $(source:.c=)): $(call tool_objects,$(source))))

$(FUZZ_OUTPUT)/fuzz_eh_frame: $(call tool_objects,runtime-hook/recorder/stacks/eh_frame.c \
	runtime-hook/recorder/stacks/arch_$(ARCH).c)

$(addprefix $(FUZZ_OUTPUT)/,$(notdir $(FUZZ_SOURCES:.c=))): $(STAGES)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) $(TOOL_LDFLAGS) -o $@ $(filter %.o,$^) \
		$(filter-out %.o,$^) $(TOOL_LIBS)

$(FUZZ_OUTPUT)/seeds.ok: $(wildcard tests/fuzz/seeds/*)
	tests/fuzz/seeds/make-seeds $(@D)/seeds
	@touch $@

# Each round starts from the seeds alone. An input that fails is kept beside the program.
$(FUZZ_ROUNDS): fuzz-round-%: $(FUZZ_OUTPUT)/fuzz_% $(FUZZ_OUTPUT)/seeds.ok
	@rm -rf $<.corpus && mkdir -p $<.corpus $(FUZZ_OUTPUT)/seeds/$*
	@$< -seed=$(FUZZ_SEED) -runs=$(FUZZ_RUNS) -timeout=10 -artifact_prefix=$<- \
		$<.corpus $(FUZZ_OUTPUT)/seeds/$* >$<.log 2>&1 || { tail -n 60 $<.log; exit 1; }
	@echo "fuzz $*: $$(tail -n 1 $<.log)"
