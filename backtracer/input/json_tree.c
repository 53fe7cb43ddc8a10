#include "backtracer/input/json_tree.h"

#include <string.h>

#include "backtracer/util/alloc.h"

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

yajl_val json_tree_parse(const char *text)
{
    size_t depth;
    yajl_handle scanner = json_scanner_create(&depth);
    yajl_status status = yajl_parse(scanner, (const unsigned char *)text, strlen(text));
    yajl_free(scanner);
    bool is_whole = status == yajl_status_client_canceled && depth == 0;
    return is_whole ? yajl_tree_parse(text, NULL, 0) : NULL;
}

yajl_val json_member(yajl_val object, const char *key, yajl_type type)
{
    return yajl_tree_get(object, (const char *[]){key, NULL}, type);
}

size_t json_length(yajl_val array_or_object)
{
    if (YAJL_IS_OBJECT(array_or_object))
        return array_or_object->u.object.len;
    return YAJL_IS_ARRAY(array_or_object) ? array_or_object->u.array.len : 0;
}

yajl_val json_element(yajl_val array_or_object, size_t index)
{
    if (index >= json_length(array_or_object))
        return NULL;
    return YAJL_IS_OBJECT(array_or_object) ? array_or_object->u.object.values[index]
                                           : array_or_object->u.array.values[index];
}

const char *json_string_of(yajl_val object, const char *key)
{
    yajl_val member = json_member(object, key, yajl_t_string);
    return member ? member->u.string : NULL;
}

int64_t json_integer_of(yajl_val object, const char *key)
{
    yajl_val member = json_member(object, key, yajl_t_number);
    if (YAJL_IS_INTEGER(member))
        return member->u.number.i;
    /* Data frames and spreadsheets write 41 back as 41.0. */
    return YAJL_IS_DOUBLE(member) ? strtoll(member->u.number.r, NULL, 10) : 0;
}

bool json_flag_of(yajl_val object, const char *key)
{
    return json_member(object, key, yajl_t_true);
}

uint64_t json_address_of(yajl_val object, const char *key)
{
    const char *text = json_string_of(object, key);
    return text ? strtoull(text, NULL, 16) : 0;
}
