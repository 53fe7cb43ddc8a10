# `make test-scripts`: script frames on the versions that Debian lacks. It needs micromamba.

RUNTIMES ?= python openjdk nodejs ruby php

.PHONY: test-scripts
test-scripts:
	@packaging/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES) $(FULL_TEST_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@tests/runtimes/other-versions $(BUILD) $(RUNTIMES)
