/* Finds the reports in files, in directories and all that is below them, and in "-". */
#pragma once

#include "backtracer/input/listener.h"

/* `paths` ends with NULL. An empty list means standard input. */
void path_search(char *const *paths, const struct report_listener *listener);
