#include "backtracer/base/json/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <yajl/yajl_gen.h>
#include <yajl/yajl_tree.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/text/escape.h"
#include "backtracer/base/text/sanitize.h"

enum {
    COPY_DEPTH_MAX = YAJL_MAX_DEPTH / 2
};

static void append(void *into, const char *bytes, size_t size)
{
    buffer_append(into, bytes, size);
}

void json_writer_init(struct json_writer *json, struct buffer *into)
{
    *json = (struct json_writer){.generator = alloc_check(yajl_gen_alloc(NULL))};
    yajl_gen_config(json->generator, yajl_gen_print_callback, append, into);
}

void json_writer_deinit(struct json_writer *json)
{
    yajl_gen_free(json->generator);
    buffer_deinit(&json->escaped);
}

static void write_text(struct json_writer *json, const char *bytes)
{
    AUTO_BUFFER struct buffer sanitized = {0};
    if (json->sanitizes) {
        sanitize_paths(&sanitized, bytes);
        bytes = buffer_text(&sanitized);
    }
    buffer_truncate(&json->escaped, 0);
    escape_for_json(&json->escaped, bytes);
    yajl_gen_string(json->generator, (const unsigned char *)json->escaped.bytes,
                    json->escaped.length);
}

static void write_key(struct json_writer *json, const char *key)
{
    if (key)
        write_text(json, key);
}

void json_open_object(struct json_writer *json, const char *key)
{
    write_key(json, key);
    yajl_gen_map_open(json->generator);
}

void json_close_object(struct json_writer *json)
{
    yajl_gen_map_close(json->generator);
}

void json_open_array(struct json_writer *json, const char *key)
{
    write_key(json, key);
    yajl_gen_array_open(json->generator);
}

void json_close_array(struct json_writer *json)
{
    yajl_gen_array_close(json->generator);
}

void json_put_integer(struct json_writer *json, const char *key, int64_t value)
{
    write_key(json, key);
    yajl_gen_integer(json->generator, value);
}

void json_put_address(struct json_writer *json, const char *key, uint64_t address)
{
    char text[sizeof "0x0123456789abcdef"];
    snprintf(text, sizeof text, "0x%" PRIx64, address);
    json_put_string(json, key, text);
}

void json_put_string(struct json_writer *json, const char *key, const char *bytes)
{
    if (!bytes)
        return;
    write_key(json, key);
    write_text(json, bytes);
}

void json_put_flag(struct json_writer *json, const char *key, bool value)
{
    if (!value)
        return;
    write_key(json, key);
    yajl_gen_bool(json->generator, true);
}

void json_put_nonzero(struct json_writer *json, const char *key, int64_t value)
{
    if (value)
        json_put_integer(json, key, value);
}

static void copy(struct json_writer *json, yajl_val value, int depth)
{
    if (YAJL_IS_STRING(value)) {
        write_text(json, value->u.string);
    } else if (YAJL_IS_NUMBER(value)) {
        yajl_gen_number(json->generator, value->u.number.r, strlen(value->u.number.r));
    } else if (YAJL_IS_TRUE(value) || YAJL_IS_FALSE(value)) {
        yajl_gen_bool(json->generator, YAJL_IS_TRUE(value));
    } else if (YAJL_IS_OBJECT(value) && depth < COPY_DEPTH_MAX) {
        json_open_object(json, NULL);
        for (size_t i = 0; i < value->u.object.len; i++) {
            write_key(json, value->u.object.keys[i]);
            copy(json, value->u.object.values[i], depth + 1);
        }
        json_close_object(json);
    } else if (YAJL_IS_ARRAY(value) && depth < COPY_DEPTH_MAX) {
        json_open_array(json, NULL);
        for (size_t i = 0; i < value->u.array.len; i++)
            copy(json, value->u.array.values[i], depth + 1);
        json_close_array(json);
    } else {
        yajl_gen_null(json->generator);
    }
}

void json_put_tree(struct json_writer *json, const char *key, struct json *value)
{
    write_key(json, key);
    copy(json, (yajl_val)value, 0);
}
