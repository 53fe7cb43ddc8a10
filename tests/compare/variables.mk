# `make compare-variables`: see docs/internals/accuracy.md. WORKLOADS picks among the programs.

VARIABLE_PACKAGES := binutils binutils-x86-64-linux-gnu-dbg clang g++ gdb libc6-dbg lld perl \
	perl-debug python3 python3-dbg rustc zlib1g-dev

.PHONY: compare-variables

compare-variables:
	@packaging/need-packages $(BUILD_PACKAGES) $(VARIABLE_PACKAGES)
	@packaging/need-packages $(GOLD_PACKAGE)
	@$(MAKE) $(SUBMAKE_FLAGS) all
	/usr/bin/python3 tests/compare/compare_variables.py $(BUILD)/$(COMMAND) --seed=$(SEED) \
		--samples=$(SAMPLES) $(WORKLOADS)
