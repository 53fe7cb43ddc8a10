#include "backtracer/report/json/fields.h"

#include <assert.h>
#include <string.h>

void field_drop(struct fields *fields, const char *key)
{
    if (!fields->stored || fields_are_read(fields))
        return;
    assert(fields->named_count < FIELDS_MAX);
    fields->named[fields->named_count++] = key;
}

bool field_copy(struct fields *fields, const char *key)
{
    struct json *value = fields->writer ? json_member(fields->stored, key, JSON_IS_ANY) : NULL;
    if (value) {
        field_drop(fields, key);
        json_put_tree(fields->writer, key, value);
    }
    return value;
}

/* Whether the variable's value is to be written. If not, what was stored has been. */
static bool is_news(struct fields *fields, const char *key, bool is_as_read)
{
    if (fields->stored && (is_as_read || fields->is_fixed))
        return !field_copy(fields, key) && fields->is_completed;
    field_drop(fields, key);
    return true;
}

static bool begin(struct fields *inner, const struct fields *outer, const char *key,
                  struct json *stored, enum json_kind kind)
{
    struct json_writer *writer = outer->writer;
    if (stored && json_kind_of(stored) != kind) {
        if (writer)
            json_put_tree(writer, key, stored);
        return false;
    }
    inner->writer = writer;
    inner->stored = stored;
    inner->arena = outer->arena;
    inner->is_fixed = inner->is_completed = false;
    inner->named_count = 0;
    if (writer)
        (kind == JSON_IS_OBJECT ? json_open_object : json_open_array)(writer, key);
    return true;
}

static bool begin_member(struct fields *inner, struct fields *outer, const char *key, bool exists,
                         enum json_kind kind)
{
    struct json *stored = json_member(outer->stored, key, JSON_IS_ANY);
    field_drop(outer, key);
    return (stored || (exists && outer->writer)) && begin(inner, outer, key, stored, kind);
}

bool fields_open(struct fields *inner, struct fields *outer, const char *key, bool exists)
{
    return begin_member(inner, outer, key, exists, JSON_IS_OBJECT);
}

bool fields_open_list(struct fields *list, struct fields *outer, const char *key, bool exists)
{
    return begin_member(list, outer, key, exists, JSON_IS_ARRAY);
}

bool fields_open_element(struct fields *inner, const struct fields *list, struct json *stored)
{
    return begin(inner, list, NULL, stored, JSON_IS_OBJECT);
}

static bool is_named(const struct fields *fields, const char *key)
{
    for (size_t i = 0; i < fields->named_count; i++) {
        if (strcmp(fields->named[i], key) == 0)
            return true;
    }
    return false;
}

void fields_close(struct fields *fields)
{
    if (fields_are_read(fields))
        return;
    for (size_t i = 0; i < json_length(fields->stored); i++) {
        const char *key = json_key(fields->stored, i);
        if (!is_named(fields, key))
            json_put_tree(fields->writer, key, json_element(fields->stored, i));
    }
    json_close_object(fields->writer);
}

void fields_close_list(struct fields *list)
{
    if (list->writer)
        json_close_array(list->writer);
}

void field_text(struct fields *fields, const char *key, const char **text)
{
    const char *read = json_string_of(fields->stored, key);
    if (fields_are_read(fields))
        *text = read ? read : *text;
    else if (is_news(fields, key, strcmp(read ? read : "", *text ? *text : "") == 0))
        json_put_string(fields->writer, key, *text);
}

void field_flag(struct fields *fields, const char *key, bool *flag)
{
    bool read = json_flag_of(fields->stored, key);
    if (fields_are_read(fields))
        *flag = read;
    else if (is_news(fields, key, read == *flag))
        json_put_flag(fields->writer, key, *flag);
}

void field_address(struct fields *fields, const char *key, uint64_t *address)
{
    uint64_t read = json_address_of(fields->stored, key);
    if (fields_are_read(fields))
        *address = read;
    else if (is_news(fields, key, read == *address))
        json_put_address(fields->writer, key, *address);
}

static int64_t narrowed(int64_t number, enum integer_type type)
{
    if (type == INTEGER_64)
        return number;
    return type == INTEGER_32 ? (int64_t)(int32_t)number : (int64_t)(uint32_t)number;
}

void field_integer(struct fields *fields, const char *key, void *variable, enum integer_type type,
                   bool shows_zero)
{
    int64_t read = narrowed(json_integer_of(fields->stored, key), type);
    int64_t value =
        narrowed(type == INTEGER_64 ? *(int64_t *)variable : *(int32_t *)variable, type);
    if (fields_are_read(fields) && type == INTEGER_64)
        *(int64_t *)variable = read;
    else if (fields_are_read(fields))
        *(int32_t *)variable = (int32_t)read;
    else if (is_news(fields, key, read == value) && (value || shows_zero))
        json_put_integer(fields->writer, key, value);
}

const char *field_word(struct fields *fields, const char *key, unsigned *value,
                       const char *const *words, size_t count, unsigned fallback)
{
    const char *word = json_string_of(fields->stored, key);
    unsigned read = fallback;
    for (unsigned i = 0; word && i < count; i++) {
        if (words[i] && strcmp(word, words[i]) == 0) {
            read = i;
            word = NULL;
        }
    }
    if (fields_are_read(fields))
        *value = read;
    else if (is_news(fields, key, read == *value))
        json_put_string(fields->writer, key, words[*value]);
    return word;
}
