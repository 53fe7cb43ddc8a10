/* The report that `inquest heap --since` names. */
#pragma once

#include "backtracer/report/report.h"

struct earlier {
    struct json *tree;
    struct report report;
};

/* "-" is standard input. False once it has complained. */
bool earlier_read(struct earlier *earlier, const char *path);
void earlier_deinit(struct earlier *earlier);
