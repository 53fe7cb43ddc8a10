#include "backtracer/symbols/expression/library_calls.h"

#include <string.h>

enum {
    FIRST = 1 << 0,
    SECOND = 1 << 1,
};

static const struct function {
    char name[12];
    uint8_t argument_count, read, written;
} functions[] = {
    {"atof", 1, FIRST},
    {"atoi", 1, FIRST},
    {"atol", 1, FIRST},
    {"bcmp", 3, FIRST | SECOND},
    {"fprintf", 2, FIRST | SECOND, FIRST},
    {"fputs", 2, FIRST | SECOND, SECOND},
    {"memchr", 3, FIRST},
    {"memcmp", 3, FIRST | SECOND},
    {"memcpy", 3, SECOND, FIRST},
    {"memmove", 3, SECOND, FIRST},
    {"mempcpy", 3, SECOND, FIRST},
    {"memrchr", 3, FIRST},
    {"memset", 3, 0, FIRST},
    {"puts", 1, FIRST},
    {"stpcpy", 2, SECOND, FIRST},
    {"stpncpy", 3, SECOND, FIRST},
    {"strcasecmp", 2, FIRST | SECOND},
    {"strcat", 2, FIRST | SECOND, FIRST},
    {"strchr", 2, FIRST},
    {"strchrnul", 2, FIRST},
    {"strcmp", 2, FIRST | SECOND},
    {"strcpy", 2, SECOND, FIRST},
    {"strcspn", 2, FIRST | SECOND},
    {"strdup", 1, FIRST},
    {"strlen", 1, FIRST},
    {"strncasecmp", 3, FIRST | SECOND},
    {"strncat", 3, FIRST | SECOND, FIRST},
    {"strncmp", 3, FIRST | SECOND},
    {"strncpy", 3, SECOND, FIRST},
    {"strndup", 2, FIRST},
    {"strnlen", 2, FIRST},
    {"strpbrk", 2, FIRST | SECOND},
    {"strrchr", 2, FIRST},
    {"strspn", 2, FIRST | SECOND},
    {"strstr", 2, FIRST | SECOND},
    {"strtod", 2, FIRST, SECOND},
    {"strtol", 3, FIRST, SECOND},
    {"strtoul", 3, FIRST, SECOND},
    {"wcslen", 1, FIRST},
};

/* Headers turn memcpy into __memcpy_chk and fscanf into __isoc99_fscanf, with the same arguments
 * first. */
static const char *name_in_source(const char *symbol, struct arena *arena)
{
    if (strncmp(symbol, "__isoc", strlen("__isoc")) == 0 && strchr(symbol + 2, '_'))
        return strchr(symbol + 2, '_') + 1;
    size_t length = strlen(symbol), affixes = strlen("___chk");
    if (length > affixes && strncmp(symbol, "__", 2) == 0 &&
        strcmp(symbol + length - strlen("_chk"), "_chk") == 0)
        return arena_substring(arena, symbol + 2, length - affixes);
    return symbol;
}

static const struct function *find_function(const char *name)
{
    for (const struct function *at = functions; at < functions + COUNT_OF(functions); at++) {
        if (strcmp(name + strspn(name, "_"), at->name) == 0)
            return at;
    }
    return NULL;
}

struct library_call library_call_for(const struct question *question, const char *symbol,
                                     struct arena *arena)
{
    const char *name = name_in_source(symbol, arena);
    const struct function *function = find_function(name);
    if (!function)
        return (struct library_call){name, 0, question->argument};
    unsigned possible = (question->access == ACCESS_WRITE ? 0 : function->read) |
                        (question->access == ACCESS_READ ? 0 : function->written);
    if (question->argument >= 0)
        possible &= 1U << question->argument;
    bool is_settled = possible && !(possible & (possible - 1));
    return (struct library_call){function->name, function->argument_count,
                                 is_settled ? __builtin_ctz(possible) : -1};
}
