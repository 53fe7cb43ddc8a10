/* What the text and the drawing of a heap summary share. The summary is untrusted. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/base/units.h"
#include "backtracer/report/heap_summary.h"
#include "backtracer/report/view.h"

/* How many retainers to show: up to `most`, less those that are tiny beside the biggest. */
size_t heap_words_retainer_count(const struct heap_retainers *retainers, size_t most);

/* The name of a root or of a type, shortened and safe to show. */
void heap_words_add_name(struct buffer *into, const struct view *view, const char *name,
                         size_t room);

/* Whether a root's field, such as "server.cache", begins with the name of that root. */
bool heap_words_is_in_root(const char *field, const char *root);

struct heap_phrase {
    char text[64];
};

/* Such as "1 object" or "2 objects". */
struct heap_phrase heap_words_count(int64_t count, const char *noun);

/* Such as "3 objects, 1.5 KiB". */
struct heap_phrase heap_words_amount(int64_t objects, int64_t bytes);

/* NULL for an object that has no type. */
static inline const char *heap_words_name_of(const struct heap_node *node)
{
    return node->root ? node->root : node->type;
}
