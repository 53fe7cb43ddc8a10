# `make test-distros`, `make distro-run` and `make distro-fresh`: other releases of Debian.
# A root starts with make and apt alone, and our targets install there what they lack.

DISTROS ?= trixie sid
# Checkouts can share these.
DISTRO_ROOTS ?= $(BUILD)/roots
DISTRO_PACKAGES := mmdebstrap mount uidmap util-linux

# Each release builds in a folder of its own. These of our variables hold there too.
DISTRO_VARIABLES := CFLAGS WERROR PYTEST_ARGS
DISTRO_BUILD = $(abspath $(BUILD))/distros/$*
# Arguments: the root, the build folder, and a command for the shell.
in_root = tests/distros/enter $(1) env BUILD=$(2) \
	$(foreach name,$(DISTRO_VARIABLES),$(call quoted,$(name)=$($(name)))) sh -c $(call quoted,$(3))
in_kept_root = mkdir -p $(DISTRO_BUILD) && SHARE='$(DISTRO_BUILD) $(SHARE)' \
	$(call in_root,$(DISTRO_ROOTS)/$*,$(DISTRO_BUILD),$(1))
COMMAND_IN_ROOT = $(or $(value RUN),$(error Give a command, as in RUN='make demo'))
unexport RUN

DISTRO_GOALS := test-distros distro-run distro-fresh
.PHONY: $(DISTRO_GOALS) $(foreach goal,$(DISTRO_GOALS),$(DISTROS:%=$(goal)-%)) clean-distros

$(DISTRO_GOALS):
	@packaging/need-packages $(DISTRO_PACKAGES)
	@$(MAKE) --no-print-directory --keep-going -j1 $(DISTROS:%=$@-%)

$(DISTROS:%=test-distros-%): test-distros-%: | $(DISTRO_ROOTS)/%
	@$(call in_kept_root,make test)

$(DISTROS:%=distro-run-%): distro-run-%: | $(DISTRO_ROOTS)/%
	@$(call in_kept_root,$(COMMAND_IN_ROOT))

# The root and its build last for this one command.
$(DISTROS:%=distro-fresh-%): distro-fresh-%: | $(DISTRO_ROOTS)/%.tar
	@scratch=$$(mktemp -d $(DISTRO_ROOTS)/fresh.XXXXXX) && \
	trap 'tests/distros/as-root rm -rf --one-file-system $$scratch' EXIT && trap exit INT TERM && \
	tests/distros/as-root tests/distros/unpack-root $| $$scratch/root && \
	$(call in_root,$$scratch/root,/var/tmp/build,$(COMMAND_IN_ROOT))

$(DISTROS:%=$(DISTRO_ROOTS)/%): %: | %.tar
	tests/distros/as-root tests/distros/unpack-root $| $@

$(DISTROS:%=$(DISTRO_ROOTS)/%.tar): $(DISTRO_ROOTS)/%.tar:
	@mkdir -p $(@D)
	tests/bootstrap-debian $* $@.new --format=tar --variant=apt --include=make \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*'
	@mv $@.new $@

# A root holds files of other users. Roots that are kept elsewhere stay.
clean: clean-distros
clean-distros:
	[ ! -d $(BUILD)/roots ] || tests/distros/as-root rm -rf --one-file-system $(BUILD)/roots
