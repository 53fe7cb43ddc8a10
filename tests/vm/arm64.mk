# The arm64 guest. It runs the ordinary suite's tests, on a build that signs its return addresses.

VM_ARM64_PACKAGES := bubblewrap e2fsprogs g++-aarch64-linux-gnu gcc-aarch64-linux-gnu kmod \
	libc6-dev-arm64-cross pkgconf python3 qemu-system-arm
VM_ARM64_GUEST_PACKAGES := binutils bubblewrap gdb hostname libisal2 libjemalloc2 \
	libstdc++6 procps strace python3-jsonschema python3-pytest python3-seccomp
VM_ARM64_TESTS := $(call test_files,api arm64 daemon diagnosis dump dump_harm \
	dump_sleep evidence footprint heap_crash heap_graph own_handlers records \
	scripts_python seccomp signals silent_crashes stacks threads)
VM_ARM64_TESTS += $(addprefix tests/heap/test_heap_command.py::test_,crash_report_and_show \
	thread_that_is_left_asleep)

VM_ARM64_PREFIX := $(call arm64_build,signed)/obj/vm/prefix
VM_ARM64_RECIPE = $(shell echo $(VM_ARM64_GUEST_PACKAGES) | \
	cat - tests/vm/unpack-root tests/vm/init | cksum)

.PHONY: test-vm-arm64 vm-run-arm64 vm-prefix-arm64 vm-guest-arm64

test-vm-arm64: COMMAND_IN_GUEST = INQUEST_TESTS_CFLAGS='$(ARM64_CFLAGS_signed)' \
	python3 -m pytest $(VM_ARM64_TESTS) --build=/usr/local -m '' $(PYTEST_ARGS)

test-vm-arm64 vm-run-arm64:
	@packaging/need-packages $(VM_ARM64_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) vm-prefix-arm64 vm-guest-arm64
	@tests/vm/boot arm64 $(VM_GUESTS)/arm64 $(VM_ARM64_PREFIX) $(QUOTED_COMMAND) $(FILES)

vm-prefix-arm64: $(ARM64)/root.unpacked
	$(MAKE) vm-prefix $(call arm64_variables,signed)

vm-guest-arm64: vm-guest-%:
	grep -qsxF '$(VM_ARM64_RECIPE)' $(VM_GUESTS)/$*/recipe || { \
		tests/vm/unpack-root $* $(VM_GUESTS)/$* $(VM_ARM64_GUEST_PACKAGES) && \
		echo '$(VM_ARM64_RECIPE)' >$(VM_GUESTS)/$*/recipe; }
