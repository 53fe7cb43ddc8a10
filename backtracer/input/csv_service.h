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
