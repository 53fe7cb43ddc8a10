#include "backtracer/symbols/values/short_name.h"

#include <ctype.h>

#include "backtracer/symbols/values/printer.h"

enum {
    NESTING_MAX = 32
};

/* Each applies at the start of a path or of a type's words, and only to whole words. */
static const char *const rewrites[][2] = {
    {"std::__cxx11::", "std::"},
    {"std::__1::", "std::"},
    {"std::__ndk1::", "std::"},
    {"long long unsigned int", "unsigned long long"},
    {"long long int", "long long"},
    {"long unsigned int", "unsigned long"},
    {"long int", "long"},
    {"short unsigned int", "unsigned short"},
    {"short int", "short"},
    {"__int128 unsigned", "unsigned __int128"},
    {"alloc::string::String", "String"},
    {"alloc::vec::Vec", "Vec"},
    {"alloc::boxed::Box", "Box"},
    {"core::option::Option", "Option"},
    {"core::result::Result", "Result"},
};

static const char *const aliases[][2] = {
    {"std::basic_string<char>", "std::string"},
    {"std::basic_string<wchar_t>", "std::wstring"},
    {"std::basic_string_view<char>", "std::string_view"},
    {"std::basic_string_view<wchar_t>", "std::wstring_view"},
};

/* What the standard libraries' templates take as later arguments unless they are told otherwise. */
static const char *const defaults[] = {
    "std::allocator<", "std::char_traits<", "std::default_delete<", "std::less<",
    "std::hash<",      "std::equal_to<",    "alloc::alloc::Global",
};

static bool is_in_path(char character)
{
    return isalnum((uint8_t)character) || character == '_' || character == ':';
}

static bool is_default(const char *argument)
{
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        /* std::less<void> is a choice. */
        if (starts_with(argument, defaults[i]))
            return !starts_with(argument + strlen(defaults[i]), "void>");
    }
    return false;
}

static const char *add_path(struct buffer *text, const char *at)
{
    size_t digits = strspn(at, "0123456789");
    size_t suffix = digits ? strspn(at + digits, "UL") : 0;
    if (suffix) { /* clang has std::array<int, 2UL> */
        buffer_append(text, at, digits);
        return at + digits + suffix;
    }
    for (size_t i = 0; i < COUNT_OF(rewrites); i++) {
        size_t length = strlen(rewrites[i][0]);
        if (starts_with(at, rewrites[i][0]) && (at[length - 1] == ':' || !is_in_path(at[length]))) {
            buffer_add(text, rewrites[i][1]);
            at += length;
            break;
        }
    }
    for (; is_in_path(*at); at++)
        buffer_append(text, at, 1);
    return at;
}

static const char *add_type(struct buffer *text, const char *at, int depth);

/* `at` is past the "<". `start` is where the template's name is in the text. */
static const char *add_arguments(struct buffer *text, size_t start, const char *at, int depth)
{
    const char *template = buffer_text(text) + start;
    bool has_defaults = starts_with(template, "std::") && !starts_with(template, "std::pair") &&
                        !starts_with(template, "std::tuple");
    buffer_add(text, "<");
    at = add_type(text, at, depth + 1);
    size_t kept = text->length;
    while (*at == ',') {
        buffer_add(text, ", ");
        size_t argument = text->length;
        at = add_type(text, at + 1 + (at[1] == ' '), depth + 1);
        const char *added = buffer_text(text) + argument;
        if (!is_default(added) || (!has_defaults && starts_with(added, "std::")))
            kept = text->length;
    }
    buffer_truncate(text, kept);
    if (*at != '>')
        return at;
    buffer_add(text, ">");
    for (size_t i = 0; i < COUNT_OF(aliases); i++) {
        if (strcmp(buffer_text(text) + start, aliases[i][0]) == 0) {
            buffer_truncate(text, start);
            buffer_add(text, aliases[i][1]);
        }
    }
    return at + 1;
}

/* Up to the end of the argument that starts at `at`. */
static const char *add_type(struct buffer *text, const char *at, int depth)
{
    for (int brackets = 0; *at && (!depth || brackets || (*at != ',' && *at != '>'));) {
        size_t start = text->length;
        if (is_in_path(*at)) {
            at = add_path(text, at);
            if (*at == '<' && depth < NESTING_MAX)
                at = add_arguments(text, start, at + 1, depth);
            if ((*at == '*' || *at == '&') && at[-1] != ':')
                buffer_add(text, " "); /* which gcc leaves out */
            continue;
        }
        size_t length = starts_with(at, "->") ? 2 : 1;
        brackets += (*at == '(') - (*at == ')');
        if (!starts_with(at, " >"))
            buffer_append(text, at, length);
        at += length;
    }
    return at;
}

void short_name_format(struct buffer *text, const char *name)
{
    add_type(text, name, 0);
}
