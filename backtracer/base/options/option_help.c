#include "backtracer/base/options/option_help.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

enum {
    WORD_MAX = 32,
    OPTIONS_MAX = 64
};

static const struct {
    const char *placeholder;
    const char *expectation;
} type_help[] = {
    [OPTION_COUNT] = {"N", "a whole number"},
    [OPTION_LIMIT] = {"N|none", "a number above zero, or none"},
    [OPTION_QUOTA] = {"N", "a number above zero, or all"},
    [OPTION_DURATION] = {"DURATION", "a duration above zero, such as 500ms or 5s, or none"},
    [OPTION_SIZE] = {"SIZE|none", "a size such as 64M or 1.5G, auto, or none"},
    [OPTION_SIGNALS] = {"NAME+NAME...",
                        "names of fatal signals joined by +, such as SEGV+ABRT+QUIT"},
    [OPTION_LABEL] = {"TEXT", "text of up to 200 bytes"},
    [OPTION_SIGNAL] = {"NAME|none", "the name of a signal that is no crash, such as USR2, or none"},
    [OPTION_UID] = {"UID|none", "a numeric user id, or none"},
    [OPTION_PATH] = {"PATH", "a path; put ./ before one that reads as yes or no"},
    [OPTION_PATH_LIST] = {"DIR:DIR...", "directories joined by :"},
    [OPTION_MARK] = {"SIZE|N%|none",
                     "a size such as 512M, a share up to 100% such as 90%, or none"},
};

static size_t edit_distance(const char *typed, const char *word)
{
    size_t length = strnlen(word, WORD_MAX);
    size_t row[WORD_MAX + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; typed[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)typed[i]) != word[j]);
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    return row[length];
}

/* Someone who types "output" means "output-to", however many edits that takes. */
static bool is_start_of(const char *typed, const char *word)
{
    return *typed && strncasecmp(typed, word, strlen(typed)) == 0;
}

static const char *nearest_word(const char *typed, const char *const *words, size_t count)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < count && words[i]; i++) {
        size_t distance = is_start_of(typed, words[i]) ? 0 : edit_distance(typed, words[i]);
        if (distance < least) {
            least = distance;
            nearest = words[i];
        }
    }
    return nearest;
}

bool suggest_word(struct buffer *into, const char *typed, const char *const *words, size_t count)
{
    const char *nearest = nearest_word(typed, words, count);
    bool is_close =
        is_start_of(typed, nearest) || 2 * edit_distance(typed, nearest) <= strlen(nearest) + 1;
    if (is_close)
        buffer_format(into, "; did you mean '%s'?", nearest);
    return is_close;
}

void option_help_values(struct buffer *into, const struct option_spec *spec)
{
    const char *separator = "";
    for (size_t i = 0; i < OPTION_KEYWORDS_MAX && spec->keywords[i]; i++) {
        buffer_format(into, "%s%s", separator, spec->keywords[i]);
        separator = "|";
    }
    if (type_help[spec->type].placeholder)
        buffer_format(into, "%s%s", separator, type_help[spec->type].placeholder);
}

static void describe_unknown_key(struct buffer *into, const char *key)
{
    const char *keys[OPTIONS_MAX] = {0};
    for (size_t i = 0; i < OPTIONS_MAX && option_table[i].key; i++)
        keys[i] = option_table[i].key;
    buffer_format(into, "unknown option '%.64s'", key);
    if (option_keyword_index(option_find("format"), key) >= 0)
        buffer_format(into, "; did you mean 'format=%s'?", key);
    else if (is_start_of("no-", key) && option_find(key + strlen("no-")))
        buffer_format(into, "; did you mean '%s=no'?", key + strlen("no-"));
    else if (!suggest_word(into, key, keys, OPTIONS_MAX))
        buffer_format(into, "; none is like it, and the nearest is '%s'",
                      nearest_word(key, keys, OPTIONS_MAX));
}

void option_help_problem(struct buffer *into, const struct option_item *item)
{
    const struct option_spec *spec = item->spec;
    if (!spec) {
        describe_unknown_key(into, item->key);
        return;
    }
    bool has_value = item->value && *item->value;
    if (has_value)
        buffer_format(into, "bad value '%.64s' for option '%s': ", item->value, spec->key);
    else
        buffer_format(into, "option '%s' needs a value: ", spec->key);

    if (spec->type != OPTION_KEYWORD) {
        buffer_format(into, "it takes %s", type_help[spec->type].expectation);
        return;
    }
    buffer_add(into, "it takes ");
    option_help_values(into, spec);
    if (has_value)
        suggest_word(into, item->value, spec->keywords, OPTION_KEYWORDS_MAX);
}

bool option_is_for_run_alone(const struct option_spec *spec)
{
    return spec->field == offsetof(struct options, supervise) ||
           spec->field == offsetof(struct options, memory_alarm) ||
           spec->field == offsetof(struct options, track_allocations);
}

const char *option_help_unfit_format(const struct options *options)
{
    if (options->format == FORMAT_TEXT || options->format == FORMAT_JSON)
        return NULL;
    return "the formats sentry and otlp are for 'inquest show' and 'inquest dump'; a program "
           "writes text or json, so set json-to=DIR and run 'inquest send' on that";
}
