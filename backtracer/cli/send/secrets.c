#include "backtracer/cli/send/secrets.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum {
    QUOTE_MAX = 200,
    /* A server may cut a secret short, or encode some of its characters. */
    PIECE_MIN = 6
};

void secrets_deinit(struct secrets *secrets)
{
    buffer_deinit(&secrets->all);
}

void secrets_add(struct secrets *secrets, const char *secret)
{
    if (secret && *secret)
        buffer_append(&secrets->all, secret, strlen(secret) + 1);
}

/* A value that was read from a file often has that file's newline. */
char *secrets_take(struct arena *arena, char *exposed)
{
    const char *start = exposed + strspn(exposed, " \t\r\n");
    size_t length = strlen(start);
    while (length && isspace((unsigned char)start[length - 1]))
        length--;
    char *taken = arena_substring(arena, start, length);
    memset(exposed, '*', strlen(exposed));
    return taken;
}

/* How many bytes at the start of `text` are to be hidden. */
static size_t secret_length_at(const struct secrets *secrets, const char *text)
{
    size_t longest = 0;
    for (size_t at = 0; at < secrets->all.length;) {
        const char *secret = secrets->all.bytes + at;
        size_t length = strlen(secret);
        size_t piece = MIN(length, PIECE_MIN);
        if (strnlen(text, piece) == piece && memmem(secret, length, text, piece))
            longest = MAX(longest, piece);
        at += length + 1;
    }
    return longest;
}

void secrets_quote(const struct secrets *secrets, const char *text, struct buffer *into)
{
    size_t hidden_end = 0;
    size_t at = 0;
    for (; text[at] && at < QUOTE_MAX; at++) {
        size_t length = secret_length_at(secrets, text + at);
        if (length && at >= hidden_end)
            buffer_add(into, "***");
        hidden_end = MAX(hidden_end, at + length);
        if (at >= hidden_end)
            buffer_append(into, isspace((unsigned char)text[at]) ? " " : text + at, 1);
    }
    if (text[at])
        buffer_add(into, "...");
}
