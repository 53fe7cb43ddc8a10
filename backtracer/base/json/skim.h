/*
 * A pass over one line of JSON that builds nothing, and so is many times as fast as the parser. It
 * finds where chosen values lie, and copies the text without chosen members. It decodes nothing and
 * takes only what is beyond doubt: whatever it refuses is for the parser to judge.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/base/buffer.h"

/* What to do with a member. A list of rules ends with one that has no key. */
struct json_rule {
    const char *key;
    unsigned span;                  /* if not 0, the span that the first such value goes into */
    bool is_left_out;               /* of the copy */
    bool is_first_only;             /* the rest of this array is left out, and meets no rule */
    const struct json_rule *within; /* for an object, or the objects in an array */
};

/* A value as it is written. `text` is NULL if there was none. */
struct json_span {
    const char *text;
    size_t length;
};

/*
 * `text` has its only NUL at `length`, and `spans` are zeroed. Returns the length of the value that
 * it starts with, or 0. What is added to `copy` is for comparing, and need not be JSON.
 */
size_t json_skim(const char *text, size_t length, const struct json_rule *rules,
                 struct json_span *spans, struct buffer *copy);
