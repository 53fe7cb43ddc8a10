#include "backtracer/output/text/shorten.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum {
    NESTING_MAX = 256
};

struct detail {
    size_t template_depth;
    bool parameters;
};

static bool starts_with(const char *text, const char *start)
{
    return *text == *start && strncmp(text, start, strlen(start)) == 0;
}

/* The standard library's names as a programmer writes them. */
static void respell(struct buffer *into, const char *name)
{
    static const char *const spellings[][2] = {
        {"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
         "std::string"},
        {"std::basic_string_view<char, std::char_traits<char> >", "std::string_view"},
        {"std::__cxx11::", "std::"},
        {"std::__1::", "std::"},
        {"[abi:cxx11]", ""},
    };
    while (*name) {
        size_t i = 0;
        while (i < COUNT_OF(spellings) && !starts_with(name, spellings[i][0]))
            i++;
        if (i == COUNT_OF(spellings)) {
            buffer_append(into, name++, 1);
            continue;
        }
        buffer_add(into, spellings[i][1]);
        name += strlen(spellings[i][0]);
    }
}

/* The length of what starts at `at` and holds a bracket that is none, or else 1. */
static size_t token_length(const char *at)
{
    static const char *const tokens[] = {
        "operator<=>", "operator<<", "operator>>", "operator<", "operator>",
        "operator()",  "->",         "()",         "<>",        "(anonymous namespace)",
    };
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        if (starts_with(at, tokens[i]))
            return strlen(tokens[i]);
    }
    return 1;
}

/* Rust's <Type as Trait>::method opens with a bracket that holds no arguments. */
static bool opens_arguments(const char *name, const char *at)
{
    return *at == '<' && at > name && !strchr("<(&", at[-1]) && !starts_with(at, "<impl ");
}

/* What follows the scopes, such as "std::vec::", that start at `at`. */
static const char *skip_scopes(const char *at)
{
    for (const char *end = at;; end++) {
        if (end > at && starts_with(end, "::") && (isalpha((unsigned char)end[2]) || end[2] == '_'))
            at = ++end + 1;
        else if (!isalnum((unsigned char)*end) && *end != '_')
            return at;
    }
}

/* False if the brackets do not match. */
static bool collapse(struct buffer *into, const char *name, struct detail detail)
{
    size_t template_depths[NESTING_MAX] = {0};
    size_t depth = 0;
    size_t hidden_depth = 0; /* of the bracket whose contents are being left out */
    for (const char *at = name; *at;) {
        if (depth && strchr("<( &", at[-1]))
            at = skip_scopes(at);
        size_t length = token_length(at);
        if (length == 1 && strchr(">)", *at)) {
            if (!depth)
                return false;
            if (depth-- == hidden_depth)
                hidden_depth = 0;
        }
        if (!hidden_depth)
            buffer_append(into, at, length);
        if (length == 1 && strchr("<(", *at)) {
            if (++depth == NESTING_MAX)
                return false;
            template_depths[depth] = template_depths[depth - 1] + opens_arguments(name, at);
            bool is_wanted =
                *at == '(' ? detail.parameters : template_depths[depth] <= detail.template_depth;
            if (!hidden_depth && !is_wanted) {
                hidden_depth = depth;
                buffer_add(into, "...");
            }
        }
        at += length;
    }
    return depth == 0;
}

void shorten_name(struct buffer *into, const char *name, size_t room)
{
    static const struct detail details[] = {
        {NESTING_MAX, true}, {2, true}, {1, true}, {0, true}, {0, false}};
    if (!strpbrk(name, "<([")) {
        buffer_add(into, name);
        return;
    }
    AUTO_BUFFER struct buffer whole = {0};
    respell(&whole, name);
    size_t start = into->length;
    buffer_add(into, buffer_text(&whole));
    for (size_t i = 0; i < COUNT_OF(details) && into->length - start > room; i++) {
        AUTO_BUFFER struct buffer shorter = {0};
        if (!collapse(&shorter, buffer_text(&whole), details[i]) ||
            shorter.length >= into->length - start)
            continue;
        buffer_truncate(into, start);
        buffer_add(into, buffer_text(&shorter));
    }
}

void shorten_path(struct buffer *into, const char *path)
{
    buffer_add(into, *path == '/' ? "/" : "");
    size_t fixed = into->length; /* what ".." cannot take back */
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        bool goes_up = starts_with(path, "../");
        if (goes_up && into->length > fixed) {
            const char *slash = memrchr(into->bytes + fixed, '/', into->length - fixed - 1);
            buffer_truncate(into, slash ? (size_t)(slash + 1 - into->bytes) : fixed);
        } else if (!starts_with(path, "./")) {
            buffer_append(into, path, length + (path[length] == '/'));
            fixed = goes_up ? into->length : fixed;
        }
        path += length;
    }
}
