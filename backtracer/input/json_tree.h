/* Reading a parsed JSON document. A member that is absent, or of another type, reads as unknown. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <yajl/yajl_parse.h>
#include <yajl/yajl_tree.h>

#include "backtracer/util/macros.h"

/* Trees are walked and freed by recursion. */
enum {
    JSON_DEPTH_MAX = 256
};

#define AUTO_JSON CLEANUP(json_tree_free_at)

static inline void json_tree_free_at(yajl_val *tree)
{
    yajl_tree_free(*tree);
}

/*
 * A parser that only keeps `*depth`. It cancels the parse at the end of the outermost object or
 * array, where that is 0, or else past JSON_DEPTH_MAX.
 */
yajl_handle json_scanner_create(size_t *depth);

/* NULL unless the text is one object or array, of at most JSON_DEPTH_MAX levels. */
yajl_val json_tree_parse(const char *text);

/* Each of these takes NULL for an object or an array. */
yajl_val json_member(yajl_val object, const char *key, yajl_type type);
size_t json_length(yajl_val array_or_object);
yajl_val json_element(yajl_val array_or_object, size_t index);

const char *json_string_of(yajl_val object, const char *key);
int64_t json_integer_of(yajl_val object, const char *key);
bool json_flag_of(yajl_val object, const char *key);
uint64_t json_address_of(yajl_val object, const char *key);
