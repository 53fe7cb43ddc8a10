# `make test` and `make demo`. To pick tests: make test PYTEST_ARGS='-k overflow -x'

TEST_PACKAGES := libcmocka-dev python3-pytest python3-pytest-xdist python3-seccomp \
	binutils bubblewrap dwz g++ gdb procps python3-dbg rustc util-linux xz-utils
TEST_PACKAGES += clang libclang-rt-dev mount musl-tools strace uidmap
TEST_PACKAGES += gfortran libc++1 libc++abi1 libjemalloc2 valgrind
TEST_PACKAGES += libmimalloc-dev
TEST_PACKAGES += hostname openssl perl php-cli runsc time
TEST_PACKAGES += debuginfod libc6-dbg lld lldb llvm mold
TEST_PACKAGES += bzip2 graphviz jq lz4 python3-jsonschema zstd
TEST_PACKAGES += bash-completion dpkg-dev git groff-base systemd
FULL_TEST_PACKAGES := default-jdk-headless gdc ldc golang-go libgc-dev nodejs ruby
# The shell finds these names, once the packages above are in.
GCC_VERSION = $$(gcc -dumpversion)
GOLD_PACKAGE = $$(command -v ld.gold >/dev/null || echo binutils-gold)
# After Debian 12 another package only provides this one, which would thus always seem missing.
TCMALLOC_PACKAGE = $$(/sbin/ldconfig -p | grep -q libtcmalloc_minimal || echo libtcmalloc-minimal4)
PYTHON_VERSION = $$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_python_version())')

# A second build, whose tools are sanitized. Its hook is not: see HOOK_CFLAGS.
SANITIZED_BUILD := $(BUILD)/sanitized
SANITIZED_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined \
	-fno-sanitize-recover=all

UNIT_SOURCES := $(wildcard tests/unit/test_*.c)
UNITS := $(UNIT_SOURCES:tests/unit/%.c=$(BUILD)/obj/unit/%)
DEMO := $(BUILD)/obj/examples/orders

.PHONY: test test-programs sanitized-test-programs demo

test:
	@packaging/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@packaging/need-packages libstdc++6-$(GCC_VERSION)-dbg $(GOLD_PACKAGE) $(TCMALLOC_PACKAGE)
	@$(MAKE) $(SUBMAKE_FLAGS) musl test-programs sanitized-test-programs stock-servers old-glibcs \
		libcxx-headers
	/usr/bin/python3 -m pytest tests -n auto \
		--build=$(BUILD) --sanitized-build=$(SANITIZED_BUILD) $(PYTEST_ARGS)

.PHONY: test-full
test-full:
	@packaging/need-packages python3 $(FULL_TEST_PACKAGES)
	@packaging/need-packages libpython$(PYTHON_VERSION)-testsuite
	@$(MAKE) --no-print-directory test PYTEST_ARGS="-m '' $(PYTEST_ARGS)"

test-programs: all $(UNITS) $(BUNDLE_OBJECTS) $(PORTABLE_OBJECT)

sanitized-test-programs:
	@$(MAKE) BUILD=$(SANITIZED_BUILD) CFLAGS='$(SANITIZED_CFLAGS)' test-programs

$(UNITS): $(BUILD)/obj/unit/%: $(BUILD)/obj/tools/tests/unit/%.o $(STAGES)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(TOOL_LDFLAGS) -o $@ $^ $(TOOL_LIBS) -lcmocka

# A backtracer whose allocations fail on request. A sanitizer has an allocator of its own.
FAILING_BACKTRACER := $(BUILD)/obj/failing-backtracer
test-programs: $(if $(findstring -fsanitize,$(CFLAGS)),,$(FAILING_BACKTRACER))

$(FAILING_BACKTRACER): $(call tool_objects,backtracer/main.c tests/programs/failing_malloc.c) \
		$(STAGES)
	$(CC) $(CFLAGS) $(LDFLAGS) $(TOOL_LDFLAGS) -o $@ $^ $(TOOL_LIBS)

# The shell gives a death by SIGSEGV as status 139.
demo:
	@packaging/need-packages $(BUILD_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all $(DEMO)
	@echo '$$ $(BUILD)/$(COMMAND) run $(DEMO)'
	@ulimit -c 0; $(BUILD)/$(COMMAND) run $(DEMO); [ $$? = 139 ]

API_EXAMPLES := $(BUILD)/obj/examples/handoff $(BUILD)/obj/examples/dropped

.PHONY: examples
examples:
	@packaging/need-packages $(BUILD_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all $(API_EXAMPLES)
	@echo '$$ $(BUILD)/obj/examples/handoff'
	@ulimit -c 0; $(BUILD)/obj/examples/handoff; [ $$? = 139 ]
	$(BUILD)/obj/examples/dropped

$(BUILD)/obj/tidy/docs/%.ok: PROJECT_CFLAGS += -Iruntime-hook/api
test-programs: $(API_EXAMPLES)
$(API_EXAMPLES): | all
$(API_EXAMPLES): EXAMPLE_FLAGS = -I$(BUILD)/include -L$(BUILD)/lib -linquest \
	'-Wl,-rpath,$$ORIGIN/../../lib'

$(BUILD)/obj/examples/%: docs/examples/%.c $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -O2 -g -ffile-prefix-map=$(CURDIR)=. -pthread -o $@ $< $(EXAMPLE_FLAGS)

WITHOUT_PTRACE := $(BUILD)/obj/without_ptrace
$(WITHOUT_PTRACE): tests/programs/without_ptrace.c $(CONFIGURATION)
	$(CC) $(PROJECT_CFLAGS) -O2 -o $@ $<

include tests/bench/bench.mk tests/fuzz.mk tests/stress/stress.mk tests/arm64.mk
include tests/compare/compare.mk tests/old-glibc.mk tests/runtimes/scripts.mk
include tests/servers/servers.mk tests/vm/vm.mk tests/distros/distros.mk tests/libcxx.mk
include tests/output/trackers.mk
