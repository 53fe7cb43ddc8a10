# The stock servers of `make test`. To install them would start them, and chrony would displace the
# machine's own time service, so they are only unpacked. That also gives their settings unedited.

SERVER_PACKAGES := chrony nginx nginx-common openssh-client openssh-server postgresql redis-server
SERVER_PACKAGES += php-fpm

.PHONY: stock-servers
stock-servers: $(BUILD)/servers.unpacked

$(BUILD)/servers.unpacked: tests/servers/servers.mk
	tests/unpack-packages --overlay $$(dpkg --print-architecture) $(basename $@) $(SERVER_PACKAGES)
	@touch $@
