# `make bench` runs every benchmark; each is also a target. docs/performance.md has the method.

BENCH := $(BUILD)/obj/bench
BENCHMARKS := bench-overhead bench-capture bench-peers bench-dump bench-daemon bench-heap \
	bench-scripts bench-supervise bench-triage bench-core bench-allocations
PEER_PACKAGES := binutils bubblewrap elfutils g++ gdb libbackward-cpp-dev libc6-dbg python3 \
	python3-dbg
PEER_LIBRARIES := $(BENCH)/peer_backward $(BENCH)/peer_libbacktrace
CEPH_ROOT ?= $(BUILD)/ceph
LIVE_PEERS ?= $(BUILD)/runtimes/live-peers

.PHONY: bench bench-ceph bench-live $(BENCHMARKS)

# One at a time, whatever -j says: they would disturb each other.
bench:
	@for benchmark in $(BENCHMARKS); do $(MAKE) --no-print-directory $$benchmark || exit; echo; done

bench-overhead:
	@packaging/need-packages $(BUILD_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/overhead $(BENCH)/empty.so
	@$(BENCH)/overhead $(abspath $(BUILD)/$(HOOK) $(BENCH)/empty.so)
	@size -A $(BUILD)/$(HOOK) | awk '/^\.text/ { printf "code in the library: %.1f KiB\n", $$2 / 1024 }'

bench-capture:
	@packaging/need-packages $(BUILD_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/capture
	@LD_LIBRARY_PATH=$(BUILD)/lib $(BENCH)/capture

$(BENCH)/capture: tests/bench/capture.c $(BUILD)/$(HEADER) $(BUILD)/$(HOOK)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -O2 -fno-omit-frame-pointer -I$(BUILD)/include -o $@ $< \
		-L$(BUILD)/lib -linquest

# CASE=TEXT picks the cases whose names hold it.
bench-peers:
	@packaging/need-packages $(BUILD_PACKAGES) $(PEER_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/meter $(BENCH)/victim $(BENCH)/peer_attach.so \
		$(PEER_LIBRARIES:=.so)
	@/usr/bin/python3 -B tests/bench/peers.py $(BUILD) $(call quoted,$(CASE))

bench-dump:
	@packaging/need-packages $(BUILD_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/dump_pause $(WITHOUT_PTRACE)
	@$(BUILD)/$(COMMAND) run $(BENCH)/dump_pause $(BUILD)/$(COMMAND) $(WITHOUT_PTRACE)

bench-daemon:
	@packaging/need-packages $(BUILD_PACKAGES) python3
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/victim
	@/usr/bin/python3 -B tests/bench/daemon.py $(BUILD) $(BENCH)/victim

bench-scripts:
	@packaging/need-packages $(BUILD_PACKAGES) php-cli python3 ruby
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/victim
	@/usr/bin/python3 -B tests/bench/scripts.py $(BUILD) $(BENCH)/victim

bench-supervise:
	@packaging/need-packages $(BUILD_PACKAGES) python3 redis-tools
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/traced_events
	@/usr/bin/python3 -B tests/bench/supervise.py $(BUILD) $(BENCH)/traced_events

# QUICK=1 leaves out ten million objects.
bench-heap:
	@packaging/need-packages $(BUILD_PACKAGES) python3
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/meter $(BENCH)/tangle $(WITHOUT_PTRACE)
	@/usr/bin/python3 -B tests/bench/heap.py $(BUILD) $(if $(QUICK),quick)

bench-allocations:
	@packaging/need-packages $(BUILD_PACKAGES) g++ heaptrack python3 redis-tools
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/allocation_loop
	@/usr/bin/python3 -B tests/bench/allocations.py $(BUILD) $(BENCH)/allocation_loop

$(BENCH)/allocation_loop: tests/bench/allocation_loop.cc $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CXX) -O2 -g -o $@ $<

bench-triage:
	@packaging/need-packages $(BUILD_PACKAGES) binutils jq python3
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/meter $(BENCH)/victim
	@/usr/bin/python3 -B tests/bench/triage.py $(BUILD)

bench-core:
	@packaging/need-packages $(BUILD_PACKAGES) elfutils libc6-dbg python3 python3-dbg
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/meter
	@/usr/bin/python3 -B tests/bench/core.py $(BUILD)

# Not part of `make bench`: it needs micromamba.
bench-live:
	@packaging/need-packages $(BUILD_PACKAGES) default-jdk-headless libc6-dbg python3 ruby
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/meter $(LIVE_PEERS)/bin/py-spy
	@/usr/bin/python3 -B tests/bench/live.py $(BUILD) $(LIVE_PEERS)

$(LIVE_PEERS)/bin/py-spy:
	micromamba create --quiet --yes --prefix $(abspath $(LIVE_PEERS)) --override-channels \
		--channel conda-forge python=3.13 py-spy rbspy </dev/null

# Not part of `make bench`: it downloads half a gigabyte, unless CEPH_ROOT has the packages' files.
bench-ceph:
	@packaging/need-packages $(BUILD_PACKAGES) $(PEER_PACKAGES) llvm
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BENCH)/meter $(PEER_LIBRARIES) $(CEPH_ROOT)/usr/bin/ceph-osd
	@/usr/bin/python3 -B tests/bench/ceph.py $(BUILD) $(CEPH_ROOT)

$(CEPH_ROOT)/usr/bin/ceph-osd:
	mkdir -p $(CEPH_ROOT)
	cd $(CEPH_ROOT) && apt-get download ceph-osd-dbg ceph-osd && \
		for deb in ceph-osd-dbg_*.deb ceph-osd_*.deb; do dpkg-deb -x $$deb . && rm $$deb || exit; done

# One object makes both a preloaded handler and a program.
$(BENCH)/peer_%.o: tests/bench/peer_%.c $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -O2 -fPIC -c -o $@ $<

$(BENCH)/peer_%.o: tests/bench/peer_%.cc $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CXX) -O2 -fPIC -c -o $@ $<

PEER_LIBS := -Wl,--as-needed -lbacktrace -ldw

$(BENCH)/peer_%.so: $(BENCH)/peer_%.o
	$(CXX) -shared -o $@ $< $(PEER_LIBS)

$(PEER_LIBRARIES): %: %.o
	$(CXX) -pie -o $@ $< $(PEER_LIBS)

$(BENCH)/%: tests/bench/%.c $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -O2 -g -pthread -o $@ $<

$(BENCH)/empty.so: $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) -shared -o $@ -x c /dev/null

# backtrace.h lies among gcc's own headers, where clang-tidy does not look.
$(BUILD)/obj/tidy/tests/bench/peer_libbacktrace.c.ok: private \
	PROJECT_CFLAGS += -idirafter $(shell gcc -print-file-name=include)
