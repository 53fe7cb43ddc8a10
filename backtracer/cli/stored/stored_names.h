/* The names in a report that was written with demangle=no. */
#pragma once

#include "backtracer/report/report.h"

void stored_names_demangle(struct report *report);
