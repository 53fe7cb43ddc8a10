# Man pages, completion and the unit; `make deb` and `make bundle`. See docs/installing.md.

VERSION := $(shell sed -n 's/.*INQUEST_VERSION "\(.*\)"/\1/p' protocol/version.h)
DIST ?= $(BUILD)/dist
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || stat -c %Y protocol/version.h)
DEB_MAINTAINER ?= Local build <root@localhost>

COMPLETION := share/bash-completion/completions/inquest
SERVICE := lib/systemd/system/inquest.service
# They are made by running the command, which a cross build cannot do.
MAN_PAGES := $(if $(filter $(ARCH),$(shell uname -m)),\
	share/man/man1/inquest.1 share/man/man3/inquest.h.3)

DATA_FILES += $(COMPLETION) $(SERVICE) $(MAN_PAGES)
INSTALLED += $(COMPLETION) $(SERVICE) $(MAN_PAGES)
all: $(INSTALLED:%=$(BUILD)/%)

$(BUILD)/$(COMPLETION): packaging/completion.bash
	install -D -m 644 $< $@

$(BUILD)/$(SERVICE): packaging/inquest.service
	install -D -m 644 $< $@

$(BUILD)/share/man/%: packaging/man/fill $(wildcard packaging/man/*.in) \
		$(BUILD)/$(COMMAND) $(BUILD)/$(HEADER)
	@mkdir -p $(@D)
	$< packaging/man/$(@F).in $(BUILD)/$(COMMAND) $(BUILD)/$(HEADER) >$@

.PHONY: deb bundle assemble-deb assemble-bundle

deb: PACKAGING_PACKAGES := musl-tools dpkg-dev
bundle: PACKAGING_PACKAGES := musl-tools
deb bundle:
	@packaging/need-packages $(BUILD_PACKAGES) $(PACKAGING_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) assemble-$@

DEB_STAGE := $(DIST)/deb
DEB_ROOT := $(DEB_STAGE)/debian/inquest

assemble-deb: all musl
	rm -rf $(DEB_STAGE)
	$(MAKE) --no-print-directory --assume-old=all install DESTDIR=$(DEB_ROOT) PREFIX=/usr
	install -d $(DEB_ROOT)/usr/share/doc/inquest
	umask 022; packaging/licences '$(CC)' $(LDFLAGS) $(TOOL_LIBS) \
		>$(DEB_ROOT)/usr/share/doc/inquest/copyright
	SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) \
		packaging/deb/assemble $(DEB_STAGE) $(VERSION) "$(DEB_MAINTAINER)" $(DIST)

# The bundle is linked from the same objects as the rest. Those of packaging/bundle come before the
# archive of stages, and so take the place of their namesakes in it.
BUNDLE := $(DIST)/inquest-$(VERSION)-$(ARCH).tar.gz
BUNDLE_STAGE := $(DIST)/bundle
BUNDLE_ROOT := $(BUNDLE_STAGE)/inquest
BUNDLE_OBJECTS := $(call tool_objects,$(call sources,packaging/bundle))
BUNDLE_LIBS = $(call library_flags,libs,$(filter-out libisal libcurl,$(LIBRARIES)))
BUNDLE_COPIES := $(HEADER) $(PKG_CONFIG_FILE)
BUNDLE_FILES := $(PROGRAMS) $(BUNDLE_COPIES) lib/$(SONAME) THIRD-PARTY-LICENCES \
	$(MUSL_HOOK) $(MUSL_RECORDER) lib/musl/$(SONAME) $(TRIAL)-musl

# OLD_GLIBC changes nothing in the bundle. A script that sets it expects this second name.
assemble-bundle: $(BUNDLE)
	$(if $(OLD_GLIBC),ln -sf $(<F) $(<:.tar.gz=-old-glibc.tar.gz))
	@echo 'The bundle is $(BUNDLE)'

$(BUNDLE): $(BUNDLE_FILES:%=$(BUNDLE_ROOT)/%)
	tar --create --file=$@ --use-compress-program='gzip -n' --format=ustar --sort=name \
		--mtime=@$(SOURCE_DATE_EPOCH) --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
		--directory=$(BUNDLE_STAGE) inquest

$(BUNDLE_ROOT)/$(BACKTRACER): $(call tool_objects,backtracer/main.c)
$(BUNDLE_ROOT)/$(COMMAND): $(call tool_objects,backtracer/cli/main.c)
# zlib also comes first: libelf.a has a crc32 of its own, and mold would take in both.
$(BUNDLE_ROOT)/$(BACKTRACER) $(BUNDLE_ROOT)/$(COMMAND): $(BUNDLE_OBJECTS) $(STAGES)
	@$(call require_archives,$(BUNDLE_LIBS))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(TOOL_LDFLAGS) -static -s -o $@ \
		$(filter %.o,$^) $(STAGES) $(call library_flags,libs,zlib) $(BUNDLE_LIBS)

# One hook serves musl and every glibc from 2.17, and so does the trial child for glibc.
PORTABLE_SOURCE := packaging/portable/old_glibc.c
PORTABLE_OBJECT := $(BUILD)/obj/portable/old_glibc.o
PORTABLE_WRAPS = $(shell sed -n 's/^WRAPPED(\(.*\));/-Wl,--wrap=\1/p' $(PORTABLE_SOURCE))
STAND_IN_LIBC := $(BUNDLE_STAGE)/libc.so.6
# These follow LDFLAGS. Packed relocations need glibc 2.36, and --wrap under LTO needs GNU ld.
NO_PACKING = $(shell $(CC) -fuse-ld=bfd -Wl,--help 2>/dev/null | \
	sed -n 's/^ *-z \(nopack-relative-relocs\).*/-Wl,-z,\1/p')
PORTABLE_LDFLAGS = -fuse-ld=bfd $(NO_PACKING) -nodefaultlibs -lgcc $(STAND_IN_LIBC)

$(PORTABLE_OBJECT): $(PORTABLE_SOURCE) $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(HOOK_CFLAGS) -MMD -MP -c -o $@ $<

$(STAND_IN_LIBC): packaging/portable/stand-in-libc $(CONFIGURATION)
	@mkdir -p $(@D)
	$< '$(CC)' $@

$(BUNDLE_ROOT)/$(HOOK): $(HOOK_OBJECTS) $(PORTABLE_OBJECT) $(STAND_IN_LIBC) $(VERSION_SCRIPT)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $(HOOK_LDFLAGS) -Wl,--strip-debug $(PORTABLE_WRAPS) -o $@ $(filter %.o,$^) \
		$(PORTABLE_LDFLAGS)

$(BUNDLE_ROOT)/$(RECORDER): $(RECORDER_OBJECTS) $(STAND_IN_LIBC)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $(RECORDER_LDFLAGS) -Wl,--strip-debug -o $@ $(RECORDER_OBJECTS) \
		$(PORTABLE_LDFLAGS)

$(BUNDLE_ROOT)/$(MUSL_HOOK): $(BUNDLE_ROOT)/$(HOOK)
$(BUNDLE_ROOT)/$(MUSL_RECORDER): $(BUNDLE_ROOT)/$(RECORDER)
$(BUNDLE_ROOT)/$(MUSL_HOOK) $(BUNDLE_ROOT)/$(MUSL_RECORDER):
	@mkdir -p $(@D)
	ln -sf ../$(<F) $@

# With _GNU_SOURCE, strtol is a function of glibc 2.38.
$(BUNDLE_ROOT)/$(TRIAL): backtracer/cli/doctor/trial_child/main.c $(STAND_IN_LIBC)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -U_GNU_SOURCE -D_DEFAULT_SOURCE -U_FORTIFY_SOURCE -fno-stack-protector \
		-O2 $(LDFLAGS) -s -o $@ $< $(PORTABLE_LDFLAGS)

$(BUNDLE_ROOT)/$(TRIAL)-musl: backtracer/cli/doctor/trial_child/main.c
	@mkdir -p $(@D)
	$(MUSL_CC) $(PROJECT_CFLAGS) -O2 -s -o $@ $<

$(BUNDLE_COPIES:%=$(BUNDLE_ROOT)/%): $(BUNDLE_ROOT)/%: $(BUILD)/%
	install -D -m 644 $< $@

$(BUNDLE_ROOT)/%/$(SONAME): | $(BUNDLE_ROOT)/%/$(notdir $(HOOK))
	ln -sf $(notdir $(HOOK)) $@

$(BUNDLE_ROOT)/THIRD-PARTY-LICENCES: packaging/licences $(BUNDLE_ROOT)/$(COMMAND)
	$< '$(CC)' $(LDFLAGS) $(BUNDLE_LIBS) -l:libc.a -l:libgcc.a >$@
