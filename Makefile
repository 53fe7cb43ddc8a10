# `make` builds into $(BUILD), which mirrors the installed prefix. CONTRIBUTING.md lists the rest.

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g

# Only some shells expand a tilde after the = of an argument.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))

HOOK := lib/libinquest.so
RECORDER := lib/libinquest-allocations.so
BACKTRACER := libexec/inquest/inquest-backtracer
COMMAND := bin/inquest
TRIAL := libexec/inquest/inquest-trial
SONAME := libinquest.so.1
HEADER := include/inquest.h
PKG_CONFIG_FILE := lib/pkgconfig/inquest.pc

LINT_PACKAGES := clang-format clang-tidy flake8 libcmocka-dev libgc-dev

ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m)))
ifeq ($(wildcard runtime-hook/sys/arch_$(ARCH).c),)
$(error Inquest does not support the $(ARCH) CPU, only x86_64 and aarch64)
endif

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wundef -Wvla -Wpointer-arith -Wwrite-strings -Wno-missing-field-initializers
PROJECT_CFLAGS = -std=c11 -D_GNU_SOURCE -I. -I$(BUILD)/obj/include $(WARNINGS) $(if $(WERROR),-Werror)

# Every process maps the hook and few ever run it, so it is built for size, as far as the compiler
# knows how. Its objects also keep their machine code, for a link that does not optimise.
accepted = $(shell $(CC) -Werror $(1) -x c -c -o /dev/null - </dev/null 2>/dev/null && echo $(1))
HOOK_SIZE_FLAGS := $(or $(call accepted,-Oz -mgeneral-regs-only -flto -flto-partition=one \
	-ffat-lto-objects -fno-inline-functions-called-once -fno-move-loop-invariants \
	-fno-caller-saves -fno-forward-propagate --param=max-completely-peel-times=0 \
	--param=max-jump-thread-duplication-stmts=0 -fno-shrink-wrap -fno-tree-fre \
	-fno-expensive-optimizations -fno-partial-inlining -fno-tree-slsr -fno-tree-loop-im \
	--param=logical-op-non-short-circuit=0),-Os -fno-lto)

# These follow CFLAGS, because the hook must hold to them whatever a packager asks for: fortify
# imports symbols that musl lacks, and its dlopen must end in a jump.
HOOK_CFLAGS := -DIN_HOOK $(HOOK_SIZE_FLAGS) -foptimize-sibling-calls -ffunction-sections -fPIC \
	-fvisibility=hidden -ftls-model=initial-exec -fno-plt -fno-stack-protector -U_FORTIFY_SOURCE \
	-fno-sanitize=all -fasynchronous-unwind-tables
# now: no lazy binding during a crash. initfirst: other libraries' constructors crash too.
# nostartfiles, noseparate-code: every process pays for each symbol that it looks up and each mapping.
HOOK_LDFLAGS := $(HOOK_SIZE_FLAGS) -shared -nostartfiles -fno-sanitize=all \
	-Wl,--gc-sections,-z,now,-z,relro,-z,initfirst,-z,nodelete,-z,defs,-z,noseparate-code
VERSION_SCRIPT := runtime-hook/api/versions.map
HOOK_LDFLAGS += -Wl,-soname,$(SONAME),--version-script,$(VERSION_SCRIPT)

# The allocation recorder runs in every malloc, so it is built for speed. Its walk of the stack
# starts from its own frame pointers and tables. Symbolic: its stand-ins are its own, whoever else
# defines malloc. Only one library can be initfirst, and that is the hook.
RECORDER_SPEED_FLAGS := -O2 $(call accepted,-flto -flto-partition=one -ffat-lto-objects)
RECORDER_CFLAGS := $(RECORDER_SPEED_FLAGS) -foptimize-sibling-calls -ffunction-sections -fPIC \
	-fvisibility=hidden -ftls-model=initial-exec -fno-plt -fno-stack-protector -U_FORTIFY_SOURCE \
	-fno-sanitize=all -fasynchronous-unwind-tables -fno-omit-frame-pointer -fno-strict-aliasing \
	$(call accepted,-mno-outline-atomics)
RECORDER_LDFLAGS := $(RECORDER_SPEED_FLAGS) -shared -nostartfiles -fno-sanitize=all \
	-Wl,--gc-sections,--eh-frame-hdr,-Bsymbolic,-z,now,-z,relro,-z,nodelete,-z,defs

# libunwind's archives are not position-independent.
LINK_MODE := -no-pie -Wl,--gc-sections,--as-needed,-z,now
TOOL_LDFLAGS := $(LINK_MODE)
# See backtracer/unwind/libunwind_calls.c.
TOOL_LDFLAGS += -Wl,--wrap=sigprocmask,--undefined=__wrap_sigprocmask

include packaging/libraries/libraries.mk

quoted = '$(subst ','\'',$(1))'

# The C files in the given folders, less those of other CPUs: arch_CPU.c, and all in arch/CPU/.
sources = $(sort $(shell find $(1) -name '*.c' \( ! -name 'arch_*' -o -name 'arch_$(ARCH).c' \) \
	\( ! -path '*/arch/*/*' -o -path '*/arch/$(ARCH)/*' \)))
tool_objects = $(patsubst %.c,$(BUILD)/obj/tools/%.o,$(1))

HOOK_SOURCES := $(filter-out runtime-hook/recorder/%,$(call sources,protocol runtime-hook))
HOOK_OBJECTS := $(HOOK_SOURCES:%.c=$(BUILD)/obj/hook/%.o)
RECORDER_SOURCES := $(call sources,runtime-hook/recorder) \
	$(patsubst %,runtime-hook/sys/%.c,arch_$(ARCH) filters sandbox sys)
RECORDER_OBJECTS := $(RECORDER_SOURCES:%.c=$(BUILD)/obj/recorder/%.o)
STAGE_OBJECTS := $(call tool_objects,$(filter-out %/main.c,$(call sources,protocol backtracer)))
STAGES := $(BUILD)/obj/stages.a

.PHONY: all build-packages install uninstall lint lint-sources format clean
.DELETE_ON_ERROR:
.SECONDARY:

PROGRAMS := $(HOOK) $(RECORDER) $(BACKTRACER) $(COMMAND) $(TRIAL)
DATA_FILES := $(HEADER) $(PKG_CONFIG_FILE)
INSTALLED := $(PROGRAMS) $(DATA_FILES) lib/$(SONAME)

all: $(INSTALLED:%=$(BUILD)/%)

# Many goals install packages and then start a make of their own in this tree. Two would collide.
ifneq ($(and $(word 2,$(MAKECMDGOALS)),$(filter bundle deb demo% test test-full,$(MAKECMDGOALS))),)
.NOTPARALLEL:
endif

# Changes when the compiler or its flags do, so that everything is rebuilt.
CONFIGURATION := $(BUILD)/obj/configuration
CONFIGURATION_TEXT := $(strip $(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
	$(LIBRARY_SEARCH))
ifneq ($(file <$(CONFIGURATION)),$(CONFIGURATION_TEXT))
ifneq ($(MAKECMDGOALS),install) # which installs what was built, however that was
.PHONY: $(CONFIGURATION)
endif
endif
$(CONFIGURATION): Makefile $(wildcard packaging/libraries/*)
	@rm -f $@
	@$(find_libraries)
	@printf '%s\n' $(call quoted,$(CONFIGURATION_TEXT)) >$@

SYSCALL_LIST := $(BUILD)/obj/include/syscall_list.h
$(SYSCALL_LIST): $(CONFIGURATION)
	@mkdir -p $(@D)
	@echo '#include <asm/unistd.h>' | $(CC) $(CPPFLAGS) -dM -E - | sort | \
		sed -n '/_syscalls \|_specific_syscall /d; s/^#define __NR_\([a-z0-9_]*\) .*/SYSCALL(\1)/p' >$@

$(BUILD)/obj/hook/%.o: %.c $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(HOOK_CFLAGS) -MMD -MP -c -o $@ $<

# A capture is the one thing that a healthy program may run often. The fast one follows frame
# pointers, as sanitizers do, also through our frames around a handler or a thread's creation.
FRAMED_OBJECTS := runtime-hook/signals/program_handler.o runtime-hook/interpose/threads.o
QUICK_FLAGS := -O2 $(call accepted,-falign-functions=1 -falign-jumps=1 -falign-loops=1)
QUICK_OBJECTS := runtime-hook/api/capture.o runtime-hook/api/capture_fast.o
$(QUICK_OBJECTS:%=$(BUILD)/obj/hook/%): private HOOK_CFLAGS += $(QUICK_FLAGS)
$(BUILD)/obj/hook/runtime-hook/api/capture.o: private HOOK_CFLAGS += $(call accepted,-ftree-fre \
	-ftree-loop-im -fno-tree-ch -fno-reorder-blocks-and-partition -freorder-blocks-algorithm=simple)
$(FRAMED_OBJECTS:%=$(BUILD)/obj/hook/%): private HOOK_CFLAGS += -fno-omit-frame-pointer

$(BUILD)/obj/tools/%.o: %.c $(CONFIGURATION) $(SYSCALL_LIST)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(TOOL_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/$(HOOK): $(HOOK_OBJECTS) $(VERSION_SCRIPT)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(HOOK_LDFLAGS) -o $@ $(HOOK_OBJECTS)

$(BUILD)/obj/recorder/%.o: %.c $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(RECORDER_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/$(RECORDER): $(RECORDER_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(RECORDER_LDFLAGS) -o $@ $^

# The soname is the link, so that the one file which people preload can be copied by itself.
$(BUILD)/lib/$(SONAME): | $(BUILD)/$(HOOK)
	ln -sf $(notdir $(HOOK)) $@

$(BUILD)/$(HEADER): runtime-hook/api/inquest.h
	install -D -m 644 $< $@

$(BUILD)/$(PKG_CONFIG_FILE): packaging/inquest.pc.in protocol/version.h
	@mkdir -p $(@D)
	sed "s/@VERSION@/$$(sed -n 's/.*INQUEST_VERSION "\(.*\)"/\1/p' protocol/version.h)/" $< >$@

$(STAGES): $(STAGE_OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/$(BACKTRACER): $(call tool_objects,backtracer/main.c) $(STAGES)
$(BUILD)/$(COMMAND): $(call tool_objects,backtracer/cli/main.c) $(STAGES)
$(BUILD)/$(BACKTRACER) $(BUILD)/$(COMMAND):
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(TOOL_LDFLAGS) -o $@ $^ $(TOOL_LIBS)

$(BUILD)/$(TRIAL): $(call tool_objects,backtracer/cli/doctor/trial_child/main.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^

install: all
	for file in $(PROGRAMS); do \
		install -D -m 755 $(BUILD)/$$file "$(DESTDIR)$(PREFIX)/$$file" || exit; done
	for file in $(DATA_FILES); do \
		install -D -m 644 $(BUILD)/$$file "$(DESTDIR)$(PREFIX)/$$file" || exit; done
	ln -sf $(notdir $(HOOK)) "$(DESTDIR)$(PREFIX)/lib/$(SONAME)"

uninstall:
	rm -f $(INSTALLED:%="$(DESTDIR)$(PREFIX)/%")
	[ ! -d "$(DESTDIR)$(PREFIX)/libexec/inquest" ] || rmdir "$(DESTDIR)$(PREFIX)/libexec/inquest"

build-packages:
	@packaging/need-packages $(BUILD_PACKAGES)

# For the targets that run make again once their packages are in.
SUBMAKE_FLAGS = --no-print-directory --silent $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

CODE_FOLDERS := protocol runtime-hook backtracer packaging tests docs
FORMATTED = $(shell find $(CODE_FOLDERS) -name '*.[ch]' -o -name '*.cc')
TIDY_STAMPS = $(patsubst %,$(BUILD)/obj/tidy/%.ok,$(call sources,$(CODE_FOLDERS)))

lint:
	@packaging/need-packages $(BUILD_PACKAGES) $(LINT_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going lint-sources

lint-sources: $(TIDY_STAMPS)
	clang-format --dry-run --Werror $(FORMATTED)
	/usr/bin/python3 -m flake8 tests

# Examples and test programs include <inquest.h> as a user does.
$(BUILD)/obj/tidy/%.ok: private PROJECT_CFLAGS += -Iruntime-hook/api -Itests/programs/$(ARCH) \
	$(TOOL_CFLAGS)
$(BUILD)/obj/tidy/%.ok: % .clang-tidy | $(SYSCALL_LIST)
	@mkdir -p $(@D)
	@$(CC) $(PROJECT_CFLAGS) -MM -MP -MT $@ -MF $@.d $<
	clang-tidy --quiet $< -- $(PROJECT_CFLAGS) -Werror >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

format:
	clang-format -i $(FORMATTED)

clean:
	rm -rf $(BUILD)

include packaging/musl.mk packaging/packaging.mk
-include tests/tests.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
