#include "backtracer/base/json/skim.h"

#include <ctype.h>
#include <endian.h>
#include <string.h>

enum {
    DEPTH_MAX = 32
};

struct skim {
    struct json_span *spans;
    struct buffer *copy;
    const char *uncopied, *end;
};

/* Each of these returns the end of what it passes, or NULL. */
static const char *pass_value(struct skim *skim, const char *at, const struct json_rule *rule,
                              int depth);

static const char *pass_spaces(const char *at)
{
    while (*at == ' ')
        at++;
    return at;
}

/* The top bit of the first byte of `word` that is `byte`, and perhaps of later ones. */
static uint64_t find_byte(uint64_t word, uint64_t byte)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    word ^= ones * byte;
    return (word - ones) & ~word & ones << 7;
}

/* A word at a time, since most of a report is strings. */
static const char *find_quote_or_escape(const char *at, const char *end)
{
    for (uint64_t word; end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t found = find_byte(word, '"') | find_byte(word, '\\');
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
    return at + strcspn(at, "\"\\");
}

static inline const char *pass_string(const struct skim *skim, const char *at)
{
    for (at++;; at += 2) {
        at = find_quote_or_escape(at, skim->end);
        if (*at != '\\')
            return *at ? at + 1 : NULL;
        for (int i = 2; at[1] == 'u' && i < 6; i++) {
            if (!isxdigit((unsigned char)at[i]))
                return NULL;
        }
        if (!at[1] || !strchr("\"\\/bfnrtu", at[1]))
            return NULL;
    }
}

/* A report has no other numbers than whole ones. */
static const char *pass_word(const char *at)
{
    const char *digits = at + (*at == '-'), *end = digits;
    while (*end >= '0' && *end <= '9')
        end++;
    if (end > digits)
        return end;
    const char *word = *at == 't' ? "true" : *at == 'f' ? "false" : "null";
    return strncmp(at, word, strlen(word)) == 0 ? at + strlen(word) : NULL;
}

static void leave_out(struct skim *skim, const char *start, const char *end)
{
    if (start > skim->uncopied)
        buffer_append(skim->copy, skim->uncopied, (size_t)(start - skim->uncopied));
    skim->uncopied = end;
}

static const struct json_rule *rule_for(const struct json_rule *rule, const char *key,
                                        size_t length)
{
    for (; rule && rule->key; rule++) {
        if (*rule->key == *key && strncmp(rule->key, key, length) == 0 && !rule->key[length])
            return rule;
    }
    return NULL;
}

static const char *pass_member(struct skim *skim, const char *at, const struct json_rule *rules,
                               int depth)
{
    const char *end = *at == '"' ? pass_string(skim, at) : NULL;
    if (!end || *end != ':')
        return NULL;
    const struct json_rule *rule = rule_for(rules, at + 1, (size_t)(end - at) - 2);
    const char *value = pass_spaces(end + 1);
    end = *value == '"' ? pass_string(skim, value) : pass_value(skim, value, rule, depth);
    if (end && rule && rule->span && !skim->spans[rule->span].text)
        skim->spans[rule->span] = (struct json_span){value, (size_t)(end - value)};
    if (end && rule && rule->is_left_out)
        leave_out(skim, at, end);
    return end;
}

static const char *pass_value(struct skim *skim, const char *at, const struct json_rule *rule,
                              int depth)
{
    if (*at == '"')
        return pass_string(skim, at);
    if (*at != '{' && *at != '[')
        return pass_word(at);
    if (depth == DEPTH_MAX)
        return NULL;
    char closer = *at == '{' ? '}' : ']';
    const char *unwanted = NULL;
    if (*++at == closer)
        return at + 1;
    for (;; at++) {
        at = closer == '}'
                 ? pass_member(skim, pass_spaces(at), rule ? rule->within : NULL, depth + 1)
                 : pass_value(skim, pass_spaces(at), unwanted ? NULL : rule, depth + 1);
        if (!at || (*at != ',' && *at != closer))
            return NULL;
        if (*at == closer)
            break;
        if (closer == ']' && rule && rule->is_first_only && !unwanted)
            unwanted = at;
    }
    if (unwanted)
        leave_out(skim, unwanted, at);
    return at + 1;
}

size_t json_skim(const char *text, size_t length, const struct json_rule *rules,
                 struct json_span *spans, struct buffer *copy)
{
    struct skim skim = {spans, copy, text, text + length};
    const char *end = pass_value(&skim, text, &(struct json_rule){.within = rules}, 0);
    if (!end)
        return 0;
    leave_out(&skim, end, end);
    return (size_t)(end - text);
}
