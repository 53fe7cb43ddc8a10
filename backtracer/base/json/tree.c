#include "backtracer/base/json/tree.h"

#include <ctype.h>
#include <json-c/json.h>
#include <json-c/json_visit.h>
#include <string.h>

#include "backtracer/base/alloc.h"

/* json-c's null is a NULL pointer, which here means that there is no value. */
static max_align_t null_value;

static struct json *wrap(const void *object)
{
    return (struct json *)(object ? object : &null_value);
}

static struct json_object *unwrap(struct json *value)
{
    return value == wrap(NULL) ? NULL : (struct json_object *)value;
}

static int free_index(struct json_object *value, int flags, struct json_object *parent,
                      const char *key, size_t *position, void *argument)
{
    (void)parent, (void)key, (void)position, (void)argument;
    if (flags == JSON_C_VISIT_SECOND && json_object_is_type(value, json_type_object)) {
        free(json_object_get_userdata(value));
        json_object_set_userdata(value, NULL, NULL);
    }
    return JSON_C_VISIT_RETURN_CONTINUE;
}

void json_tree_free(struct json *tree)
{
    /* json-c could free them, but its 0.19 calls an object's deleter twice. */
    json_c_visit(unwrap(tree), 0, free_index, NULL);
    json_object_put(unwrap(tree));
}

enum json_kind json_kind_of(struct json *value)
{
    static const enum json_kind kinds[] = {
        [json_type_null] = JSON_IS_NULL,     [json_type_boolean] = JSON_IS_FALSE,
        [json_type_double] = JSON_IS_NUMBER, [json_type_int] = JSON_IS_NUMBER,
        [json_type_object] = JSON_IS_OBJECT, [json_type_array] = JSON_IS_ARRAY,
        [json_type_string] = JSON_IS_STRING,
    };
    enum json_kind kind = kinds[json_object_get_type(unwrap(value))];
    return kind == JSON_IS_FALSE && json_object_get_boolean(unwrap(value)) ? JSON_IS_TRUE : kind;
}

struct json *json_member(struct json *object, const char *key, enum json_kind kind)
{
    struct json_object *member;
    if (!json_object_object_get_ex(unwrap(object), key, &member))
        return NULL;
    return kind == JSON_IS_ANY || kind == json_kind_of(wrap(member)) ? wrap(member) : NULL;
}

size_t json_length(struct json *array_or_object)
{
    enum json_kind kind = json_kind_of(array_or_object);
    if (kind == JSON_IS_OBJECT)
        return (size_t)json_object_object_length(unwrap(array_or_object));
    return kind == JSON_IS_ARRAY ? json_object_array_length(unwrap(array_or_object)) : 0;
}

/* Members are a linked list. Without an index, a walk by number would take quadratic time. */
static struct lh_entry *entry_at(struct json *object, size_t index)
{
    void **entries = json_object_get_userdata(unwrap(object));
    if (!entries) {
        void **next = entries = alloc_zeroed(json_length(object), sizeof *entries);
        struct lh_table *table = json_object_get_object(unwrap(object));
        for (struct lh_entry *entry = lh_table_head(table); entry; entry = lh_entry_next(entry))
            *next++ = entry;
        json_object_set_userdata(unwrap(object), entries, NULL);
    }
    return entries[index];
}

struct json *json_element(struct json *array_or_object, size_t index)
{
    if (index >= json_length(array_or_object))
        return NULL;
    if (json_kind_of(array_or_object) == JSON_IS_OBJECT)
        return wrap(lh_entry_v(entry_at(array_or_object, index)));
    return wrap(json_object_array_get_idx(unwrap(array_or_object), index));
}

const char *json_key(struct json *object, size_t index)
{
    return lh_entry_k(entry_at(object, index));
}

const char *json_text(struct json *value)
{
    return json_kind_of(value) == JSON_IS_STRING ? json_object_get_string(unwrap(value)) : NULL;
}

const char *json_number_text(struct json *number)
{
    const char *text = alloc_check((void *)json_object_get_string(unwrap(number)));
    const unsigned char *digits = (const unsigned char *)text + (*text == '-');
    const char *point = strchr(text, '.');
    bool is_valid = isdigit(digits[0]) && !(digits[0] == '0' && isdigit(digits[1])) &&
                    (!point || isdigit((unsigned char)point[1])) &&
                    isdigit((unsigned char)text[strlen(text) - 1]);
    return is_valid ? text : NULL;
}

const char *json_string_of(struct json *object, const char *key)
{
    return json_text(json_member(object, key, JSON_IS_STRING));
}

int64_t json_integer_of(struct json *object, const char *key)
{
    /* Data frames and spreadsheets write 41 back as 41.0, which this takes too. */
    return json_object_get_int64(unwrap(json_member(object, key, JSON_IS_NUMBER)));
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
