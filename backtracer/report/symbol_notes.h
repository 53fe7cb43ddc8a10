/*
 * The notes about symbols in a report that was read back. One is dropped only when what it
 * complains of has been made good, so a machine without the symbols takes no warning away.
 */
#pragma once

#include "backtracer/report/report.h"

/* Drops those of the first `old_count` notes that are about an image which has gained lines. */
void symbol_notes_drop_outdated(struct report *report, size_t old_count);

/* Says anew which images lack names, and what they need. */
void symbol_notes_list_missing(struct report *report, const char *debug_dir);
