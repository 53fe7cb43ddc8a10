/*
 * Debug files from the debuginfod servers in DEBUGINFOD_URLS, through libdebuginfod.
 *
 * The library brings curl and TLS with it, so it is loaded only here, in a child of the worker.
 * A child can be killed on time even inside a DNS lookup, whereas a download that the library is
 * asked to cancel is remembered in its cache as a file that does not exist.
 */
#pragma once

#include "backtracer/base/deadline.h"
#include "backtracer/symbols/results.h"

/*
 * Returns the file's path in the library's cache, for the caller to free, or NULL. Every failure
 * gets a note, except that of a server which does not have the file.
 */
char *debug_download(const char *build_id, struct deadline deadline, struct results *results);
