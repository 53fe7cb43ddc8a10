/*
 * Keys and tokens, kept out of what others can see: a message, which may quote a server that quotes
 * them, and the arguments and environment that `ps` shows. Zeroed secrets are empty and ready.
 */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/base/buffer.h"

struct secrets {
    struct buffer all; /* each ends with a NUL */
};

void secrets_deinit(struct secrets *secrets);

/* NULL and "" add nothing. */
void secrets_add(struct secrets *secrets, const char *secret);

/* Moves `exposed` into the arena, less any space around it, and overwrites it where it was. */
char *secrets_take(struct arena *arena, char *exposed);

/* Appends the start of `text` as one line, with *** for each secret and any long piece of one. */
void secrets_quote(const struct secrets *secrets, const char *text, struct buffer *into);
