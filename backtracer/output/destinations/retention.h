/*
 * `keep`: removes old reports from a directory.
 *
 * A report is a regular file with exactly the name that the hook gives one, and with the owner of
 * the one just written. Its age is the time in that name. A file goes only when `keep` newer ones
 * have been seen, so processes that prune at once need no lock: none can remove one of the newest.
 */
#pragma once

#include "protocol/options.h"

/* Only reports of `format` count. The open file `written` always stays. Returns 0 or an errno. */
int retention_prune(int directory, int written, enum option_format format, size_t keep);
