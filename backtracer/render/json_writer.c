#include "backtracer/render/json_writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <yajl/yajl_gen.h>

#include "backtracer/render/escape.h"
#include "backtracer/util/alloc.h"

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

void json_integer(struct json_writer *json, const char *key, int64_t value)
{
    write_key(json, key);
    yajl_gen_integer(json->generator, value);
}

void json_address(struct json_writer *json, const char *key, uint64_t address)
{
    char text[sizeof "0x0123456789abcdef"];
    snprintf(text, sizeof text, "0x%" PRIx64, address);
    json_string(json, key, text);
}

void json_string(struct json_writer *json, const char *key, const char *bytes)
{
    if (!bytes)
        return;
    write_key(json, key);
    write_text(json, bytes);
}

void json_flag(struct json_writer *json, const char *key, bool value)
{
    if (!value)
        return;
    write_key(json, key);
    yajl_gen_bool(json->generator, true);
}

void json_nonzero(struct json_writer *json, const char *key, int64_t value)
{
    if (value)
        json_integer(json, key, value);
}
