#include "backtracer/base/text/sanitize.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static bool is_in_name(char byte)
{
    return isalnum((unsigned char)byte) || (unsigned char)byte >= 0x80 ||
           (byte && strchr("._-+@", byte));
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (is_in_name(text[length]))
        length++;
    return length;
}

static bool follows(const char *text, const char *at, const char *before)
{
    size_t length = strlen(before);
    return (size_t)(at - text) >= length && memcmp(at - length, before, length) == 0;
}

/* The length of `home` if a path that starts at `at` is in it, or else 0. */
static size_t home_at(const char *text, const char *at, const char *home)
{
    if (!home || *home != '/' || *at != '/' || (at > text && is_in_name(at[-1])))
        return 0;
    size_t length = strlen(home);
    while (length && home[length - 1] == '/')
        length--;
    return strncmp(at, home, length) == 0 && !is_in_name(at[length]) ? length : 0;
}

/* The length of the user's name that starts at `at`, or 0. */
static size_t user_at(const char *text, const char *at, const char *user)
{
    if (follows(text, at, "/home/") || follows(text, at, "/Users/"))
        return name_length(at);
    if (!user || at == text || !strchr("/-_.", at[-1]))
        return 0;
    size_t length = strlen(user);
    if (strncmp(at, user, length) != 0 || isalnum((unsigned char)at[length]))
        return 0;
    return at[length + name_length(at + length)] == '/' ? length : 0;
}

void sanitize_paths(struct buffer *into, const char *text)
{
    const char *home = getenv("HOME");
    const char *user = getenv("USER");
    if (!user && home)
        user = basename(home);

    const char *kept = text;
    for (const char *at = text; *at;) {
        size_t home_length = home_at(text, at, home);
        size_t hidden = home_length ? home_length : user_at(text, at, user);
        if (!hidden) {
            at++;
            continue;
        }
        buffer_append(into, kept, (size_t)(at - kept));
        buffer_add(into, home_length ? "~" : "<user>");
        kept = at += hidden;
    }
    buffer_add(into, kept);
}
