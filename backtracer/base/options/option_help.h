/* Words about options, made from the option table: what one takes, and what is wrong with one. */
#pragma once

#include "backtracer/base/buffer.h"
#include "protocol/option_parser.h"

/* Such as "text|json" or "DURATION". */
void option_help_values(struct buffer *into, const struct option_spec *spec);

/* Why options_apply() refused the item, with the nearest thing that it would have taken. */
void option_help_problem(struct buffer *into, const struct option_item *item);

/* Whether `inquest run` acts on it itself, and so does not hand it on in INQUEST. */
bool option_is_for_run_alone(const struct option_spec *spec);

/* Why a running program cannot have this `format`, or NULL if it can. */
const char *option_help_unfit_format(const struct options *options);

/* Adds "; did you mean 'WORD'?" if `typed` is close to one of `count` words, and says whether. */
bool suggest_word(struct buffer *into, const char *typed, const char *const *words, size_t count);
