# `make compare-gdb`: see docs/internals/accuracy.md. WORKLOADS picks among the programs.

SEED ?= 1
SAMPLES ?= 40
# redis-tools holds the server's binary, and starts no service.
COMPARE_PACKAGES := binutils g++ gdb libc6-dbg llvm nodejs openssl perl perl-debug python3 \
	python3-dbg redis-tools sqlite3 xz-utils

.PHONY: compare-gdb

compare-gdb:
	@packaging/need-packages $(BUILD_PACKAGES) $(COMPARE_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all
	/usr/bin/python3 tests/compare/compare_gdb.py $(BUILD)/$(COMMAND) --seed=$(SEED) \
		--samples=$(SAMPLES) $(WORKLOADS)

include tests/compare/expressions.mk tests/compare/variables.mk
