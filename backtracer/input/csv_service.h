/* The column of a CSV export that names the container, the pod or the unit. */
#pragma once

#include <stddef.h>

/* A zeroed one stands for no such column. */
struct csv_service {
    char separator;
    size_t column;
};

struct csv_service csv_service_find(const char *header);

/* To be freed. NULL if the row has nothing there. */
char *csv_service_in(struct csv_service csv, const char *row);

/* Moves `*row` to the next field, or to NULL. Quotes inside the field stay doubled. To be freed. */
char *csv_take_field(const char **row, char separator);

/* CSV doubles the quotes in a field. Its other marks are harmless around a report. To be freed. */
char *csv_undouble_quotes(const char *line);
