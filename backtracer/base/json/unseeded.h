/*
 * Parsing for the time of a crash. The library seeds its hash tables from getrandom() or /dev, and
 * may complain or abort where it has neither. Without a seed, only a short text is safe to parse.
 */
#pragma once

#include "backtracer/base/json/tree.h"

enum {
    JSON_UNSEEDED_MAX = 4096
};

/* The tree, or NULL. */
struct json *json_parse_unseeded(const char *text);
