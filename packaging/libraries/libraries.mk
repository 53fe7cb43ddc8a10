# How the backtracer and the command reach their libraries. The search runs when the configuration
# changes, and leaves its answers in files, so the flags here are good only inside a recipe.

library_column = $(shell sed '/^\x23/d; s/  */ /g' packaging/libraries/table | cut -d ' ' -f $(1))
LIBRARIES := $(call library_column,1)
# The API loads libunwind8 as it runs.
LIBRARY_PACKAGES := libc6-dev libunwind8 $(call library_column,2)
BUILD_PACKAGES := gcc pkgconf $(LIBRARY_PACKAGES)

# This machine's own pkg-config would lead a cross build to this machine's headers.
PKG_CONFIG ?= $(if $(filter $(ARCH),$(shell uname -m)),,$(ARCH)-linux-gnu-)pkg-config

# Where need-packages puts what it cannot install. The builds inside this one share it.
UNPACKED_PACKAGES ?= $(abspath $(BUILD))/unpacked
export UNPACKED_PACKAGES

LIBRARY_SEARCH = $(PKG_CONFIG) $(PKG_CONFIG_PATH) $(wildcard $(UNPACKED_PACKAGES)/*)
FOUND_LIBRARIES := $(BUILD)/obj/libraries
find_libraries = packaging/libraries/find $(FOUND_LIBRARIES) \
	$(call quoted,$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS)) \
	$(call quoted,$(LDFLAGS) $(LINK_MODE)) $(call quoted,$(PKG_CONFIG))

library_flags = $(strip $(foreach name,$(2),$(file <$(FOUND_LIBRARIES)/$(name).$(1))))
TOOL_CFLAGS = $(call library_flags,cflags,$(LIBRARIES))
TOOL_LIBS = $(call library_flags,libs,$(LIBRARIES))

shared_among = $(filter-out -l:%,$(filter -l%,$(1)))
require_archives = [ -z '$(call shared_among,$(1))' ] || { \
	echo 'The bundle is static, but no archive links for $(call shared_among,$(1)):' \
		'see $(FOUND_LIBRARIES)/log. Put working archives in a folder and add LDFLAGS=-LFOLDER,' \
		'or make the bundle on Debian: it runs on other systems.' >&2; exit 1; }
