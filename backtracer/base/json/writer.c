#include "backtracer/base/json/writer.h"

#include <errno.h>
#include <json-c/json.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/base/text/escape.h"
#include "backtracer/base/text/sanitize.h"

void json_writer_init(struct json_writer *json, struct buffer *into)
{
    *json = (struct json_writer){into};
}

void json_writer_deinit(struct json_writer *json)
{
    buffer_deinit(&json->escaped);
}

/*
 * json-c leaves out what it has no memory for, and only errno tells. A malloc that succeeds may set
 * that too, but then the second try has its room already.
 */
static void encode(struct buffer *into, const char *text)
{
    struct json_object *string = alloc_check(json_object_new_string(text));
    for (int tries = 0; tries < 2; tries++) {
        errno = 0;
        const char *encoded =
            json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE);
        if (encoded && errno != ENOMEM) {
            buffer_add(into, encoded);
            json_object_put(string);
            return;
        }
    }
    guard_abandon(GUARD_OUT_OF_MEMORY);
}

static void write_text(struct json_writer *json, const char *bytes)
{
    AUTO_BUFFER struct buffer sanitized = {0};
    if (json->sanitizes) {
        sanitize_paths(&sanitized, bytes);
        bytes = buffer_text(&sanitized);
    }
    /* Nearly every string has nothing to escape, and json-c would allocate three times for it. */
    const char *end = bytes;
    while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;
    if (*end) {
        buffer_truncate(&json->escaped, 0);
        escape_for_json(&json->escaped, bytes);
        encode(json->into, json->escaped.bytes);
    } else {
        buffer_append(json->into, "\"", 1);
        buffer_append(json->into, bytes, (size_t)(end - bytes));
        buffer_append(json->into, "\"", 1);
    }
}

/* Returns the buffer, ready for the value. */
static struct buffer *begin_value(struct json_writer *json, const char *key)
{
    if (json->needs_comma)
        buffer_append(json->into, ",", 1);
    json->needs_comma = true;
    if (key) {
        write_text(json, key);
        buffer_append(json->into, ":", 1);
    }
    return json->into;
}

void json_open_object(struct json_writer *json, const char *key)
{
    buffer_append(begin_value(json, key), "{", 1);
    json->needs_comma = false;
}

void json_close_object(struct json_writer *json)
{
    buffer_append(json->into, "}", 1);
    json->needs_comma = true;
}

void json_open_array(struct json_writer *json, const char *key)
{
    buffer_append(begin_value(json, key), "[", 1);
    json->needs_comma = false;
}

void json_close_array(struct json_writer *json)
{
    buffer_append(json->into, "]", 1);
    json->needs_comma = true;
}

void json_put_integer(struct json_writer *json, const char *key, int64_t value)
{
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    buffer_add_number(begin_value(json, key), value < 0 ? "-" : "", magnitude, 10);
}

void json_put_address(struct json_writer *json, const char *key, uint64_t address)
{
    buffer_add_number(begin_value(json, key), "\"0x", address, 16);
    buffer_append(json->into, "\"", 1);
}

void json_put_string(struct json_writer *json, const char *key, const char *bytes)
{
    if (!bytes)
        return;
    begin_value(json, key);
    write_text(json, bytes);
}

void json_put_bool(struct json_writer *json, const char *key, bool value)
{
    buffer_add(begin_value(json, key), value ? "true" : "false");
}

void json_put_flag(struct json_writer *json, const char *key, bool value)
{
    if (value)
        buffer_add(begin_value(json, key), "true");
}

void json_put_tree(struct json_writer *json, const char *key, struct json *value)
{
    enum json_kind kind = json_kind_of(value);
    if (kind == JSON_IS_OBJECT || kind == JSON_IS_ARRAY) {
        bool has_keys = kind == JSON_IS_OBJECT;
        (has_keys ? json_open_object : json_open_array)(json, key);
        for (size_t i = 0; i < json_length(value); i++)
            json_put_tree(json, has_keys ? json_key(value, i) : NULL, json_element(value, i));
        (has_keys ? json_close_object : json_close_array)(json);
    } else if (kind == JSON_IS_STRING) {
        json_put_string(json, key, json_text(value));
    } else {
        const char *word = kind == JSON_IS_NUMBER  ? json_number_text(value)
                           : kind == JSON_IS_TRUE  ? "true"
                           : kind == JSON_IS_FALSE ? "false"
                                                   : NULL;
        buffer_add(begin_value(json, key), word ? word : "null");
    }
}
