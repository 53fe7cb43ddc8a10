#include "backtracer/base/json/tree.h"

#include <string.h>
#include <yajl/yajl_parse.h>
#include <yajl/yajl_tree.h>

#include "backtracer/base/alloc.h"

static int on_open(void *depth)
{
    return ++*(size_t *)depth <= JSON_DEPTH_MAX;
}

static int on_close(void *depth)
{
    return --*(size_t *)depth > 0;
}

yajl_handle json_scanner_create(size_t *depth)
{
    static const yajl_callbacks callbacks = {
        .yajl_start_map = on_open,
        .yajl_end_map = on_close,
        .yajl_start_array = on_open,
        .yajl_end_array = on_close,
    };
    *depth = 0;
    return alloc_check(yajl_alloc(&callbacks, NULL, depth));
}

struct json *json_tree_parse(const char *text)
{
    size_t depth;
    yajl_handle scanner = json_scanner_create(&depth);
    yajl_status status = yajl_parse(scanner, (const unsigned char *)text, strlen(text));
    yajl_free(scanner);
    bool is_whole = status == yajl_status_client_canceled && depth == 0;
    return is_whole ? (struct json *)yajl_tree_parse(text, NULL, 0) : NULL;
}

void json_tree_free(struct json *tree)
{
    yajl_tree_free((yajl_val)tree);
}

struct json *json_member(struct json *object, const char *key, enum json_kind kind)
{
    return (struct json *)yajl_tree_get((yajl_val)object, (const char *[]){key, NULL},
                                        (yajl_type)kind);
}

size_t json_length(struct json *array_or_object)
{
    yajl_val value = (yajl_val)array_or_object;
    if (YAJL_IS_OBJECT(value))
        return value->u.object.len;
    return YAJL_IS_ARRAY(value) ? value->u.array.len : 0;
}

struct json *json_element(struct json *array_or_object, size_t index)
{
    yajl_val value = (yajl_val)array_or_object;
    if (index >= json_length(array_or_object))
        return NULL;
    return (struct json *)(YAJL_IS_OBJECT(value) ? value->u.object.values
                                                 : value->u.array.values)[index];
}

const char *json_key(struct json *object, size_t index)
{
    return ((yajl_val)object)->u.object.keys[index];
}

const char *json_text(struct json *value)
{
    return YAJL_GET_STRING((yajl_val)value);
}

const char *json_string_of(struct json *object, const char *key)
{
    return json_text(json_member(object, key, JSON_IS_STRING));
}

int64_t json_integer_of(struct json *object, const char *key)
{
    yajl_val member = (yajl_val)json_member(object, key, JSON_IS_NUMBER);
    if (YAJL_IS_INTEGER(member))
        return member->u.number.i;
    /* Data frames and spreadsheets write 41 back as 41.0. */
    return YAJL_IS_DOUBLE(member) ? strtoll(member->u.number.r, NULL, 10) : 0;
}

bool json_flag_of(struct json *object, const char *key)
{
    return json_member(object, key, JSON_IS_TRUE);
}

uint64_t json_address_of(struct json *object, const char *key)
{
    const char *text = json_string_of(object, key);
    return text ? strtoull(text, NULL, 16) : 0;
}

struct json **json_elements(struct json *array)
{
    return (struct json **)((yajl_val)array)->u.array.values;
}
