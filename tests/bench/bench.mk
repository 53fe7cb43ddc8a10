# `make bench` runs every benchmark; each is also a target. docs/performance.md has the method.

BENCH := $(BUILD)/obj/bench
BENCHMARKS := bench-overhead

.PHONY: bench $(BENCHMARKS)

# One at a time, whatever -j says: they would disturb each other.
bench:
	@for benchmark in $(BENCHMARKS); do $(MAKE) --no-print-directory $$benchmark || exit; echo; done

bench-overhead:
	@packaging/need-packages $(BUILD_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/overhead $(BENCH)/empty.so
	@$(BENCH)/overhead $(abspath $(BUILD)/$(HOOK) $(BENCH)/empty.so)
	@size -A $(BUILD)/$(HOOK) | awk '/^\.text/ { printf "code in the library: %.1f KiB\n", $$2 / 1024 }'

$(BENCH)/%: tests/bench/%.c $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -O2 -g -pthread -o $@ $<

$(BENCH)/empty.so: $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) -shared -o $@ -x c /dev/null
