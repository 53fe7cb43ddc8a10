/*
 * Parses "key=value,key=value" against the option table, with no allocation and no libc.
 *
 * Parsing rewrites the text in place, and text values point into it: it must outlive the options.
 */
#pragma once

#include <stdbool.h>

#include "protocol/options.h"

struct option_item {
    const char *key;
    const char *value;              /* NULL if the item has no '=' */
    const struct option_spec *spec; /* NULL if no option has that key */
};

/* Cuts the next item off `*text`, trimmed and with its escapes undone. False at the end. */
bool option_next_item(char **text, struct option_item *item);

const struct option_spec *option_find(const char *key);

/* The index of the option's keyword that `value` spells, or -1. */
int option_keyword_index(const struct option_spec *spec, const char *value);

void options_init(struct options *options);

/* False if the item is bad. An option that was given a bad value returns to its default. */
bool options_apply(struct options *options, const struct option_item *item);

/* Defaults, then every good item. Bad ones are passed over. */
void options_parse(struct options *options, char *text);

/* The descriptor that a destination of "stdout" or "stderr" means, or -1 for a path. */
int option_stream(const char *destination);

/* Whether it is a way to say yes or no, and so not meant as the name of a file. */
bool option_is_switch(const char *value);
