/* `interactive`: the countdown after a report, and the prompt that it offers. */
#pragma once

#include "backtracer/base/memory_budget.h"
#include "backtracer/inspect/inspection.h"
#include "protocol/options.h"

/* `output` is where the report goes. */
bool prompt_is_wanted(const struct options *options, int output);

/* Widens `needs` to all that the prompt can show. */
void prompt_add_needs(struct options *needs);

/* Returns at once unless our job has `terminal` in the foreground. */
void prompt_offer(int terminal, struct inspection *inspection, const struct options *options,
                  struct memory_budget memory);
