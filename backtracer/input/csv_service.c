#include "backtracer/input/csv_service.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/input/record_service.h"

char *csv_take_field(const char **row, char separator)
{
    const char *start = *row, *end = start;
    for (bool is_quoted = false; *end && (is_quoted || *end != separator); end++)
        is_quoted ^= *end == '"';
    *row = *end ? end + 1 : NULL;
    size_t quote = end - start >= 2 && *start == '"' && end[-1] == '"';
    return alloc_check(strndup(start + quote, (size_t)(end - start) - 2 * quote));
}

struct csv_service csv_service_find(const char *header)
{
    struct csv_service best = {0};
    char separator = header[strcspn(header, ",;\t")];
    size_t best_rank = SIZE_MAX;
    if (!separator || strchr(header, '{'))
        return best;
    for (size_t column = 0; header; column++) {
        AUTO_FREE char *name = csv_take_field(&header, separator);
        size_t rank = record_service_rank(name);
        if (rank < best_rank) {
            best = (struct csv_service){separator, column};
            best_rank = rank;
        }
    }
    return best;
}

char *csv_service_in(struct csv_service csv, const char *row)
{
    for (size_t column = 0; csv.separator && row; column++) {
        char *field = csv_take_field(&row, csv.separator);
        if (column == csv.column && *field && !strpbrk(field, "{\""))
            return field;
        free(field);
    }
    return NULL;
}

char *csv_undouble_quotes(const char *line)
{
    char *text = alloc_string(line), *to = text;
    for (; *line; line += line[0] == '"' && line[1] == '"' ? 2 : 1)
        *to++ = *line;
    *to = '\0';
    return text;
}
