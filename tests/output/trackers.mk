# The trackers' formats against their own definitions. No package has Sentry's: give the path of
# relay/event.schema.json from getsentry/sentry-data-schemas as SENTRY_EVENT_SCHEMA.

OTLP_PREFIX := $(abspath $(BUILD))/opentelemetry-proto

$(OTLP_PREFIX)/bin/python:
	micromamba create --quiet --yes --prefix $(OTLP_PREFIX) \
		--override-channels --channel conda-forge opentelemetry-proto

.PHONY: test-trackers
test-trackers: $(OTLP_PREFIX)/bin/python
	@packaging/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all
	OTLP_PYTHON=$< /usr/bin/python3 -m pytest -rs --build=$(BUILD) \
		tests/output/test_tracker_formats.py $(PYTEST_ARGS)
