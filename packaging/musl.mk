# `make musl`: the hook and the recorder, built against musl. `make install` then takes them along.

MUSL_CC ?= musl-gcc
MUSL_HOOK := lib/musl/libinquest.so
MUSL_OBJECTS := $(HOOK_OBJECTS:$(BUILD)/obj/hook/%=$(BUILD)/obj/musl/%)
MUSL_RECORDER := lib/musl/$(notdir $(RECORDER))
MUSL_RECORDER_OBJECTS := $(RECORDER_SOURCES:%.c=$(BUILD)/obj/musl-recorder/%.o)

.PHONY: musl install-musl uninstall-musl
musl: $(BUILD)/$(MUSL_HOOK) $(BUILD)/lib/musl/$(SONAME) $(BUILD)/$(MUSL_RECORDER)

$(BUILD)/obj/musl/%.o: %.c $(CONFIGURATION)
	@command -v $(MUSL_CC) >/dev/null || { echo '$(MUSL_CC) is missing: install musl-tools' >&2; exit 1; }
	@mkdir -p $(@D)
	$(MUSL_CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(HOOK_CFLAGS) -DHOOK_DEPTH=3 -MMD -MP -c -o $@ $<

$(QUICK_OBJECTS:%=$(BUILD)/obj/musl/%): private HOOK_CFLAGS += $(QUICK_FLAGS)
$(FRAMED_OBJECTS:%=$(BUILD)/obj/musl/%): private HOOK_CFLAGS += -fno-omit-frame-pointer

# The first link proves that musl has every import. The second names no libc: children inherit the
# preload, and a glibc program does not start if it is asked for musl's libc.so.
$(BUILD)/$(MUSL_HOOK): $(MUSL_OBJECTS) $(VERSION_SCRIPT)
	@mkdir -p $(@D)
	$(MUSL_CC) $(CFLAGS) $(LDFLAGS) $(HOOK_LDFLAGS) -o $@ $(MUSL_OBJECTS)
	$(MUSL_CC) $(CFLAGS) $(LDFLAGS) $(HOOK_LDFLAGS) -nostdlib -Wl,-z,undefs -o $@ $(MUSL_OBJECTS) -lgcc

$(BUILD)/obj/musl-recorder/%.o: %.c $(CONFIGURATION) | $(BUILD)/$(MUSL_HOOK)
	@mkdir -p $(@D)
	$(MUSL_CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(RECORDER_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/$(MUSL_RECORDER): $(MUSL_RECORDER_OBJECTS)
	$(MUSL_CC) $(CFLAGS) $(LDFLAGS) $(RECORDER_LDFLAGS) -o $@ $^
	$(MUSL_CC) $(CFLAGS) $(LDFLAGS) $(RECORDER_LDFLAGS) -nostdlib -Wl,-z,undefs -o $@ $^ -lgcc

$(BUILD)/lib/musl/$(SONAME): | $(BUILD)/$(MUSL_HOOK)
	ln -sf $(notdir $(MUSL_HOOK)) $@

install: $(if $(wildcard $(BUILD)/$(MUSL_HOOK))$(filter musl,$(MAKECMDGOALS)),install-musl)
install-musl: musl
	install -D -m 755 $(BUILD)/$(MUSL_HOOK) "$(DESTDIR)$(PREFIX)/$(MUSL_HOOK)"
	install -D -m 755 $(BUILD)/$(MUSL_RECORDER) "$(DESTDIR)$(PREFIX)/$(MUSL_RECORDER)"
	ln -sf $(notdir $(MUSL_HOOK)) "$(DESTDIR)$(PREFIX)/lib/musl/$(SONAME)"

uninstall: uninstall-musl
uninstall-musl:
	rm -f "$(DESTDIR)$(PREFIX)/$(MUSL_HOOK)" "$(DESTDIR)$(PREFIX)/lib/musl/$(SONAME)"
	rm -f "$(DESTDIR)$(PREFIX)/$(MUSL_RECORDER)"
	[ ! -d "$(DESTDIR)$(PREFIX)/lib/musl" ] || \
		rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(PREFIX)/lib/musl"
