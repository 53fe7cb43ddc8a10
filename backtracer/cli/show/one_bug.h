/*
 * `inquest show --fingerprint`: the reports of one row of `inquest triage`, each once. Text on a
 * terminal is only the newest of them, and then the row.
 */
#pragma once

#include "backtracer/cli/stored/stored_reports.h"

/* Returns the exit status. Nothing is shown unless exactly one fingerprint starts with `prefix`. */
int one_bug_show(struct stored_reports *stored, const char *prefix, char **paths);
