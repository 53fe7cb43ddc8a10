# `make compare-expressions`: see docs/internals/accuracy.md. WORKLOADS picks among the real programs.

FAULTS ?= 200
EXPRESSION_PACKAGES := binutils binutils-x86-64-linux-gnu-dbg clang g++ gdb libc6-dbg lld perl \
	perl-debug python3 python3-dbg
COMPARE_FAULTS = /usr/bin/python3 tests/compare/compare_expressions.py --seed=$(SEED) \
	--faults=$(FAULTS)

.PHONY: compare-expressions compare-expressions-arm64

compare-expressions:
	@packaging/need-packages $(BUILD_PACKAGES) $(EXPRESSION_PACKAGES)
	@packaging/need-packages $(GOLD_PACKAGE)
	@$(MAKE) $(SUBMAKE_FLAGS) all
	$(COMPARE_FAULTS) $(BUILD)/$(COMMAND)
	/usr/bin/python3 tests/compare/compare_accesses.py $(BUILD)/lib/libinquest.so --seed=$(SEED) \
		--samples=$(SAMPLES) $(WORKLOADS)

compare-expressions-arm64:
	@packaging/need-packages $(ARM64_PACKAGES) clang lld
	@$(MAKE) $(SUBMAKE_FLAGS) build-arm64 $(ARM64)/emulator-plain
	tests/arm64/with-emulator $(ARM64)/emulator-plain \
		$(COMPARE_FAULTS) --cpu=aarch64 $(call arm64_build,plain)/$(COMMAND)
