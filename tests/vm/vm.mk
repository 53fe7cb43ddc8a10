# `make test-vm` and `make vm-run`: Debian's own kernel and systemd, under qemu.

# Only the root and the kernel are kept here, and they are only read: checkouts can share them.
VM_GUESTS ?= $(BUILD)/vm
VM_PACKAGES := e2fsprogs genext2fs mmdebstrap musl-tools qemu-system-x86 uidmap
VM_GUEST_PACKAGES := binutils crun dbus libc6-dbg libisal2 podman procps strace \
	python3-jsonschema python3-pytest python3-seccomp

VM_PREFIX := $(BUILD)/obj/vm/prefix
VM_PROGRAMS := $(BUILD)/obj/vm/idle_service
# A guest is made again when its recipe's text changes, and not when a checkout touches the files.
VM_RECIPE = $(shell echo $(VM_GUEST_PACKAGES) | \
	cat - tests/vm/make-root tests/vm/command.service | cksum)

GUEST ?= amd64

.PHONY: test-vm test-vm-amd64 vm-run vm-run-amd64 vm-prefix vm-guest-amd64

# One after the other, since each takes two cores.
test-vm:
	@$(MAKE) --no-print-directory --keep-going -j1 test-vm-amd64 test-vm-arm64

vm-run: vm-run-$(GUEST)
vm-run-%: COMMAND_IN_GUEST = $(or $(value RUN),$(error Give a command, as in RUN='uname -a'))
unexport RUN
QUOTED_COMMAND = $(call quoted,$(COMMAND_IN_GUEST))

test-vm-amd64: COMMAND_IN_GUEST = python3 -m pytest tests/vm --build=/usr/local $(PYTEST_ARGS)

test-vm-amd64 vm-run-amd64:
	@packaging/need-packages $(BUILD_PACKAGES) $(VM_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) vm-prefix vm-guest-amd64 $(VM_PROGRAMS) $(BUNDLE)
	@tests/vm/boot amd64 $(VM_GUESTS)/amd64 $(VM_PREFIX) $(QUOTED_COMMAND) $(VM_PROGRAMS) \
		$(BUNDLE) $(FILES)

vm-prefix: all
	rm -rf $(VM_PREFIX)
	$(MAKE) install DESTDIR= PREFIX=$(abspath $(VM_PREFIX))

vm-guest-amd64: vm-guest-%:
	grep -qsxF '$(VM_RECIPE)' $(VM_GUESTS)/$*/recipe || { \
		tests/vm/make-root $* $(VM_GUESTS)/$* $(VM_GUEST_PACKAGES) && \
		echo '$(VM_RECIPE)' >$(VM_GUESTS)/$*/recipe; }

$(VM_PROGRAMS): $(BUILD)/obj/vm/%: tests/vm/%.c $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -O2 -g -fno-optimize-sibling-calls -pthread -o $@ $<

include tests/vm/arm64.mk
