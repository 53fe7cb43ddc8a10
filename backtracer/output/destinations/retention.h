/*
 * `keep`: removes old reports from a directory.
 *
 * A report is a regular file with exactly the name that the hook gives one, and with the owner of
 * the one just written. Its age is the time in that name. A file goes only when `keep` newer ones
 * have been seen, so processes that prune at once need no lock: none can remove one of the newest.
 */
#pragma once

#include "backtracer/target/target.h"

/* Containers that share a directory can have the same pid in the same millisecond. */
enum {
    RETENTION_NAME_ATTEMPTS = 100
};

/* The name that the hook would give a file about the target's event, to be freed. */
char *retention_name(const struct target *target, int attempt, const char *extension);

/* Only those with `extension` count. The open file `written` always stays. Returns 0 or an errno.
 */
int retention_prune(int directory, int written, const char *extension, size_t keep);
