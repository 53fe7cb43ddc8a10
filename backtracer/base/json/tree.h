/* Reading a parsed JSON document. A member that is absent, or of another type, reads as unknown. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backtracer/base/json/parser.h"
#include "backtracer/base/macros.h"

enum json_kind {
    JSON_IS_STRING,
    JSON_IS_NUMBER,
    JSON_IS_OBJECT,
    JSON_IS_ARRAY,
    JSON_IS_TRUE,
    JSON_IS_FALSE,
    JSON_IS_NULL,
    JSON_IS_ANY
};

struct json;

void json_tree_free(struct json *tree);

#define AUTO_JSON CLEANUP(json_tree_free_at)

static inline void json_tree_free_at(struct json **tree)
{
    json_tree_free(*tree);
}

enum json_kind json_kind_of(struct json *value);

/* Each of these takes NULL for an object or an array. */
struct json *json_member(struct json *object, const char *key, enum json_kind kind);
size_t json_length(struct json *array_or_object);
struct json *json_element(struct json *array_or_object, size_t index);
const char *json_key(struct json *object, size_t index);

/* NULL unless it is a string. */
const char *json_text(struct json *value);

/* As it was written. NULL for what json-c takes but JSON does not, such as NaN and "1.". */
const char *json_number_text(struct json *number);

const char *json_string_of(struct json *object, const char *key);
int64_t json_integer_of(struct json *object, const char *key);
bool json_flag_of(struct json *object, const char *key);
uint64_t json_address_of(struct json *object, const char *key);
