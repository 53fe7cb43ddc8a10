/* JSON written straight into a buffer. A NULL key makes the value an element of an array. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backtracer/base/buffer.h"
#include "backtracer/base/json/tree.h"

struct json_writer {
    struct buffer *into;
    bool needs_comma;
    bool sanitizes; /* see sanitize.h */
    struct buffer escaped;
};

void json_writer_init(struct json_writer *json, struct buffer *into);
void json_writer_deinit(struct json_writer *json);

void json_open_object(struct json_writer *json, const char *key);
void json_close_object(struct json_writer *json);
void json_open_array(struct json_writer *json, const char *key);
void json_close_array(struct json_writer *json);

void json_put_integer(struct json_writer *json, const char *key, int64_t value);
void json_put_address(struct json_writer *json, const char *key, uint64_t address);
void json_put_bool(struct json_writer *json, const char *key, bool value);

/* These write nothing for what is unknown or false: NULL and false. */
void json_put_string(struct json_writer *json, const char *key, const char *bytes);
void json_put_flag(struct json_writer *json, const char *key, bool value);

/* Writes parsed JSON again. */
void json_put_tree(struct json_writer *json, const char *key, struct json *value);
