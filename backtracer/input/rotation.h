/*
 * The names that a log's files get as it is rotated: "app.log", and before it "app.log.1",
 * "app.log.2.gz", "app.log-20260301" or "0.log.20260301-120000".
 */
#pragma once

#include <stdbool.h>

/* The order of names, except that the files of one log stand together, oldest first. */
int rotation_compare(const char *one, const char *other);

/* Whether `next` is the file that was written straight after `path`, as far as names tell. */
bool rotation_follows(const char *path, const char *next);

/* Puts neighbours that are files of one log oldest first, which a glob does not. NULL ends them. */
void rotation_sort(char **paths);
