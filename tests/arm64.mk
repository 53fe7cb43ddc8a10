# `make test-arm64`: cross-builds, and runs crash tests under qemu. See docs/internals/testing.md.

ARM64 := $(abspath $(BUILD))/arm64
ARM64_TOOLS := aarch64-linux-gnu-
ARM64_BUILD_PACKAGES := gcc-aarch64-linux-gnu libc6-dev-arm64-cross
ARM64_PACKAGES := $(ARM64_BUILD_PACKAGES) g++-aarch64-linux-gnu gcc libc6-dev \
	pkgconf procps python3-pytest python3-pytest-xdist python3-seccomp python3-jsonschema util-linux
test_files = $(foreach name,$(1),$(wildcard tests/*/test_$(name).py))
ARM64_TESTS := $(call test_files,arm64 diagnosis own_handlers secrets signals stacks threads)

# Each machine is a set of flags for qemu, and one for the compiler.
ARM64_MACHINES := plain signed large-pages
ARM64_QEMU_plain := -cpu cortex-a72
ARM64_QEMU_signed := -cpu max,pauth-impdef=on
ARM64_QEMU_large-pages := -cpu cortex-a72 -p 65536
ARM64_CFLAGS_signed := -mbranch-protection=standard

ARM64_LIBRARIES := $(ARM64)/root/usr/lib/aarch64-linux-gnu
arm64_build = $(ARM64)/$(if $(ARM64_CFLAGS_$(1)),$(1),plain)
arm64_variables = BUILD=$(arm64_build) CC='$(ARM64_TOOLS)gcc --sysroot=$(ARM64)/root' \
	AR=$(ARM64_TOOLS)ar CFLAGS='$(CFLAGS) $(ARM64_CFLAGS_$(1))' LDFLAGS=-L$(ARM64_LIBRARIES)

.PHONY: build-arm64 test-arm64 $(ARM64_MACHINES:%=test-arm64-%)

build-arm64: $(ARM64)/root.unpacked
	@packaging/need-packages $(ARM64_BUILD_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all $(call arm64_variables,plain)

test-arm64:
	@packaging/need-packages $(ARM64_PACKAGES)
	@$(MAKE) --no-print-directory -j1 $(ARM64_MACHINES:%=test-arm64-%)

$(ARM64_MACHINES:%=test-arm64-%): test-arm64-%: $(ARM64)/emulator-% $(ARM64)/root.unpacked
	@$(MAKE) $(SUBMAKE_FLAGS) all $(call arm64_variables,$*)
	INQUEST_TESTS_EMULATED=$* INQUEST_TESTS_CFLAGS='$(ARM64_CFLAGS_$*)' tests/arm64/with-emulator $< \
		/usr/bin/python3 -m pytest $(ARM64_TESTS) -n auto --build=$(call arm64_build,$*) $(PYTEST_ARGS)

# qemu looks for every path here first. The empty folder hides a thread of its own, which never stops.
$(ARM64)/root.unpacked: packaging/libraries/table
	tests/unpack-packages arm64 $(basename $@) $(LIBRARY_PACKAGES) libstdc++6
	mkdir -p $(basename $@)/proc/self/task
	@touch $@

# To install it would register it with the machine's own binfmt_misc.
$(ARM64)/qemu.unpacked:
	tests/unpack-packages $$(dpkg --print-architecture) $(basename $@) qemu-user-static
	@touch $@

ARM64_QEMU = $(ARM64)/qemu/usr/bin/qemu-aarch64-static -L $(ARM64)/root $(ARM64_QEMU_$*)
$(ARM64)/emulator-%: tests/arm64/emulator.c tests/arm64.mk $(ARM64)/qemu.unpacked
	gcc -O2 -static -o $@ $< -DQEMU_COMMAND='$(shell printf '"%s"\n' $(ARM64_QEMU) | paste -sd,)'
