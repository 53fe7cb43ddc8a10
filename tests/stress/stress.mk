# `make stress`. A failure prints its seed: make stress STRESS_SEED=N STRESS_CRASHES=1

STRESS_CRASHES ?= 10000
STRESS_SEED ?= 1
STRESS := $(BUILD)/obj/stress

.PHONY: stress

stress:
	@packaging/need-packages $(BUILD_PACKAGES) python3
	@$(MAKE) $(SUBMAKE_FLAGS) all $(STRESS)/churn $(STRESS)/library.so $(WITHOUT_PTRACE)
	/usr/bin/python3 tests/stress/stress.py $(BUILD)/$(HOOK) $(STRESS)/churn $(STRESS)/library.so \
		$(BUILD)/$(COMMAND) $(WITHOUT_PTRACE) --crashes=$(STRESS_CRASHES) --seed=$(STRESS_SEED)

$(STRESS)/churn: tests/stress/churn.c $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -O2 -g -pthread -o $@ $< -ldl

$(STRESS)/library.so: $(CONFIGURATION)
	@mkdir -p $(@D)
	$(CC) -shared -o $@ -x c /dev/null
