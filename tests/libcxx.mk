# The headers of libc++, for `make test`. To install them would remove libunwind-dev.

.PHONY: libcxx-headers
libcxx-headers: $(BUILD)/libcxx.unpacked

$(BUILD)/libcxx.unpacked: tests/libcxx.mk
	tests/unpack-packages --overlay $$(dpkg --print-architecture) $(basename $@) libc++-dev
	@touch $@
