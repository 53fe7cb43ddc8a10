# The old glibcs that the bundle is tested on. Debian has none so old, so they are conda-forge's.

OLD_GLIBC_VERSIONS := 2.17 2.28

.PHONY: old-glibcs
ifeq ($(ARCH)$(if $(shell command -v micromamba),,-without-micromamba),x86_64)
old-glibcs: $(BUILD)/glibc.installed
endif

$(BUILD)/glibc.installed: tests/old-glibc.mk
	for version in $(OLD_GLIBC_VERSIONS); do \
		rm -rf $(BUILD)/glibc-$$version && \
		micromamba create --quiet --yes --prefix $(abspath $(BUILD))/glibc-$$version \
			--override-channels --channel conda-forge sysroot_linux-64=$$version || exit; done
	@touch $@
