#include "protocol/option_parser.h"

#include "protocol/signal_names.h"

/* Large enough for any real value, and small enough that milliseconds fit as nanoseconds. */
#define NUMBER_MAX INT64_C(4000000000)
#define QUANTITY_MAX (INT64_C(1) << 50)

struct unit {
    char suffix[4];
    int64_t scale;
};

static const struct unit time_units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"", 0}};

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *skip_spaces(const char *text)
{
    while (is_space(*text))
        text++;
    return text;
}

static int fold(char c)
{
    if (c == '_')
        return '-';
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* What follows `word` at the start of `text`, or NULL if it does not start so. */
static const char *after_word(const char *text, const char *word)
{
    for (; *word; text++, word++) {
        if (fold(*text) != fold(*word))
            return NULL;
    }
    return text;
}

static bool is_word(const char *text, const char *word)
{
    const char *rest = after_word(skip_spaces(text), word);
    return rest && !*skip_spaces(rest);
}

/* Ends the field at `*text` with a NUL, moves past it and returns the character that ended it. */
static char cut_field(char **text, bool ends_at_equals)
{
    char *out = *text;
    char *end = out;
    char *in = out;
    while (is_space(*in) && *in != '\n')
        in++;
    for (; *in && *in != ',' && *in != '\n' && !(ends_at_equals && *in == '='); in++) {
        bool escaped = in[0] == '\\' && (in[1] == ',' || in[1] == '\\' || is_space(in[1]));
        in += escaped;
        *out++ = *in;
        if (escaped || !is_space(*in))
            end = out;
    }
    char delimiter = *in;
    *text = delimiter ? in + 1 : in;
    *end = '\0';
    return delimiter;
}

/* In "signals=SEGV,ABRT" the list goes on until the next key. To cut it would turn reports off. */
static void join_signal_names(char *value)
{
    char *comma = NULL;
    for (char *at = value; *at != '='; at++) {
        bool ends_line = !*at || *at == '\n';
        if (!ends_line && (*at != ',' || (at > value && at[-1] == '\\')))
            continue;
        if (comma)
            *comma = skip_spaces(comma + 1) < at ? '+' : ' ';
        if (ends_line)
            return;
        comma = at;
    }
}

bool option_next_item(char **text, struct option_item *item)
{
    while (**text) {
        *item = (struct option_item){.key = *text};
        bool has_value = cut_field(text, true) == '=';
        item->spec = option_find(item->key);
        if (has_value) {
            item->value = *text;
            if (item->spec && item->spec->type == OPTION_SIGNALS)
                join_signal_names(*text);
            cut_field(text, false);
        }
        if (*item->key || has_value)
            return true;
    }
    return false;
}

const struct option_spec *option_find(const char *key)
{
    for (const struct option_spec *spec = option_table; spec->key; spec++) {
        if (is_word(key, spec->key))
            return spec;
    }
    return NULL;
}

/* The first of the words that mean the same as `word`, which is itself if there are none. */
static const char *plainest(const char *word)
{
    static const char synonyms[][6][7] = {
        {"no", "off", "none", "false", "0", "never"},
        {"yes", "on", "true", "1", "always", "yes"},
    };
    for (size_t i = 0; i < sizeof synonyms / sizeof *synonyms; i++) {
        for (size_t j = 0; j < sizeof *synonyms / sizeof **synonyms; j++) {
            if (is_word(word, synonyms[i][j]))
                return synonyms[i][0];
        }
    }
    return word;
}

bool option_is_switch(const char *value)
{
    return plainest(value) != value;
}

static bool stands_for(const char *value, const char *keyword)
{
    return plainest(value) == plainest(keyword) ||
           (is_word(value, "auto") && is_word(keyword, "tty")) ||
           (is_word(value, "-") && is_word(keyword, "stdout"));
}

int option_keyword_index(const struct option_spec *spec, const char *value)
{
    for (int i = 0; i < OPTION_KEYWORDS_MAX && spec->keywords[i]; i++) {
        if (is_word(value, spec->keywords[i]))
            return i;
    }
    for (int i = 0; i < OPTION_KEYWORDS_MAX && spec->keywords[i]; i++) {
        if (stands_for(value, spec->keywords[i]))
            return i;
    }
    return -1;
}

/* Returns what follows the digits, or NULL if there are none or too many. */
static const char *parse_digits(const char *text, int64_t *number)
{
    text = skip_spaces(text);
    if (!is_digit(*text))
        return NULL;
    for (*number = 0; is_digit(*text); text++) {
        *number = *number * 10 + (*text - '0');
        if (*number > QUANTITY_MAX)
            return NULL;
    }
    return text;
}

static bool parse_count(const char *text, int64_t *count)
{
    text = parse_digits(text, count);
    return text && !*skip_spaces(text) && *count <= NUMBER_MAX;
}

/* A number above zero, such as 1.5, and then one of the units. */
static bool parse_quantity(const char *text, const struct unit *units, int64_t *quantity)
{
    int64_t whole = 0;
    text = parse_digits(text, &whole);
    if (!text)
        return false;
    int64_t thousandths = 0;
    if (*text == '.') {
        text++;
        for (int place = 100; is_digit(*text); text++, place /= 10)
            thousandths += (*text - '0') * place;
    }
    for (const struct unit *unit = units; unit->scale; unit++) {
        if (is_word(text, unit->suffix) && whole <= QUANTITY_MAX / unit->scale) {
            *quantity = whole * unit->scale + thousandths * unit->scale / 1000;
            return *quantity > 0;
        }
    }
    return false;
}

/* Returns 0 unless `*text` starts with an allowed name, which may lack its "SIG". Moves past it. */
static int parse_signal(const char **text, uint32_t allowed)
{
    const char *start = skip_spaces(*text);
    const char *bare = after_word(start, "SIG");
    for (int number = 1; number <= SIGNAL_NAMED_MAX; number++) {
        const char *rest = after_word(bare ? bare : start, signal_name(number) + 3);
        if (rest && (allowed & SIGNAL_BIT(number))) {
            *text = skip_spaces(rest);
            return number;
        }
    }
    return 0;
}

static bool parse_signal_set(const char *text, int64_t *set)
{
    for (*set = 0;; text++) {
        int number = parse_signal(&text, SIGNALS_FATAL);
        if (!number)
            return false;
        *set |= (int64_t)SIGNAL_BIT(number);
        if (*text != '+' && *text != ',')
            return !*text;
    }
}

static bool fits_label(const char *text)
{
    for (size_t i = 0; i <= OPTION_LABEL_MAX; i++) {
        if (!text[i])
            return true;
    }
    return false;
}

static bool parse_spare_signal(const char *text, int64_t *signal)
{
    *signal = parse_signal(&text, SIGNALS_SPARE);
    return *signal ? !*text : plainest(text) == plainest("none");
}

#ifndef IN_HOOK
/* As in Docker, a megabyte is 2^20 bytes however it is spelled. */
static const struct unit size_units[] = {
    {"", 1},          {"b", 1},        {"k", 1 << 10},  {"kb", 1 << 10},  {"ki", 1 << 10},
    {"kib", 1 << 10}, {"m", 1 << 20},  {"mb", 1 << 20}, {"mi", 1 << 20},  {"mib", 1 << 20},
    {"g", 1 << 30},   {"gb", 1 << 30}, {"gi", 1 << 30}, {"gib", 1 << 30}, {"", 0},
};

static bool set_mark(const char *value, struct option_mark *mark)
{
    static const struct unit percent[] = {{"%", OPTION_WHOLE_SHARE / 100}, {"", 0}};
    *mark = (struct option_mark){0};
    if (parse_quantity(value, percent, &mark->share))
        return mark->share <= OPTION_WHOLE_SHARE;
    /* A bare 90 or 0.9 is meant as a share, and no process is as small as that many bytes. */
    return plainest(value) == plainest("none") ||
           (parse_quantity(value, size_units, &mark->bytes) && mark->bytes > 100);
}

/* The types that only the backtracer's options have. */
static bool set_limit(const struct option_spec *spec, const char *value, int keyword,
                      int64_t *number)
{
    *number = OPTION_AUTO;
    if (spec->type == OPTION_SIZE)
        return keyword >= 0 || parse_quantity(value, size_units, number);
    return parse_count(value, number) && (spec->type == OPTION_COUNT || *number > 0);
}
#endif

static bool set_value(struct options *options, const struct option_spec *spec, const char *value)
{
    void *field = (char *)options + spec->field;
    int64_t *number = field;
    const char **text = field;
    int keyword = option_keyword_index(spec, value);

    const unsigned may_be_none =
        1 << OPTION_LIMIT | 1 << OPTION_DURATION | 1 << OPTION_SIZE | 1 << OPTION_UID;
    *number = OPTION_UNLIMITED;
    if ((may_be_none >> spec->type & 1) && is_word(value, "none"))
        return true;
    switch (spec->type) {
    case OPTION_KEYWORD:
        *number = keyword;
        return keyword >= 0;
    case OPTION_UID:
    case OPTION_QUOTA:
        return keyword >= 0 ||
               (parse_count(value, number) && (*number || spec->type == OPTION_UID));
    case OPTION_DURATION:
        return parse_quantity(value, time_units, number) && *number <= NUMBER_MAX;
    case OPTION_SIGNALS:
        return parse_signal_set(value, number);
    case OPTION_SIGNAL:
        return parse_spare_signal(value, number);
    case OPTION_LABEL:
        *text = value;
        return fits_label(value);
    case OPTION_PATH:
        *text = keyword >= 0 ? spec->keywords[keyword] : value;
        if (keyword >= 0 && is_word(*text, "none"))
            *text = "";
        return (*value || !*spec->default_value) && (keyword >= 0 || !option_is_switch(value));
    default:
        break;
    }
#ifndef IN_HOOK
    if (spec->type == OPTION_MARK)
        return set_mark(value, field);
    if (spec->type != OPTION_PATH_LIST)
        return set_limit(spec, value, keyword, number);
#endif
    *text = value;
    return true;
}

void options_init(struct options *options)
{
    for (const struct option_spec *spec = option_table; spec->key; spec++)
        set_value(options, spec, spec->default_value);
}

bool options_apply(struct options *options, const struct option_item *item)
{
    if (!item->spec)
        return false;
    if (item->value && set_value(options, item->spec, item->value))
        return true;
    set_value(options, item->spec, item->spec->default_value);
    return false;
}

void options_parse(struct options *options, char *text)
{
    options_init(options);
    struct option_item item;
    while (option_next_item(&text, &item))
        options_apply(options, &item);
}

int option_stream(const char *destination)
{
    if (is_word(destination, "stdout"))
        return 1;
    return is_word(destination, "stderr") ? 2 : -1;
}
