/* What the text and the drawing of a heap summary share. The summary is untrusted. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/base/json/tree.h"
#include "backtracer/base/units.h"
#include "backtracer/output/view.h"

enum {
    HEAP_LIST_MAX = 32 /* more than a summary of ours has in any list */
};

struct heap_list {
    struct json **begin;
    struct json **end;
};

/* The first elements of the array `key`. */
struct heap_list heap_words_list(struct json *object, const char *key, size_t most);

/* The first retainers, down to those that are tiny beside the biggest. */
struct heap_list heap_words_retainers(struct json *summary, size_t most);

/* The name of a root or of an object's type, shortened and safe to show. False if it has none. */
bool heap_words_add_name(struct buffer *into, const struct view *view, struct json *node,
                         size_t room);

/* Such as "1 object" or "2 objects". */
void heap_words_add_count(struct buffer *into, int64_t count, const char *noun);

/* Such as "3 objects, 1.5 KiB": what a node keeps alive. */
void heap_words_add_retained(struct buffer *into, struct json *node);

struct size_text heap_words_size(struct json *object, const char *key);
