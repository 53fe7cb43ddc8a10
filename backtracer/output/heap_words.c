#include "backtracer/output/heap_words.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/output/shorten.h"
#include "backtracer/output/text/style.h"

enum {
    TINY_SHARE = 1000 /* one part in so many */
};

struct heap_list heap_words_list(struct json *object, const char *key, size_t most)
{
    struct json *array = json_member(object, key, JSON_IS_ARRAY);
    size_t count = MIN(json_length(array), most);
    if (!count)
        return (struct heap_list){0};
    return (struct heap_list){json_elements(array), json_elements(array) + count};
}

struct heap_list heap_words_retainers(struct json *summary, size_t most)
{
    struct heap_list list = heap_words_list(summary, "retainers", most);
    while (list.end != list.begin &&
           json_integer_of(list.end[-1], "retained_bytes") <
               json_integer_of(*list.begin, "retained_bytes") / TINY_SHARE)
        list.end--;
    return list;
}

/* The block that make_shared allocates has a name so long that shortening would lose its point. */
static void respell_shared(struct buffer *into, const char *name)
{
    static const char block[] = "std::_Sp_counted_ptr_inplace<";
    const char *allocator = strstr(name, ", std::allocator<void>, (__gnu_cxx::_Lock_policy)");
    if (allocator && strncmp(name, block, strlen(block)) == 0)
        buffer_format(into, "make_shared<%.*s>", (int)(allocator - name - strlen(block)),
                      name + strlen(block));
    else
        buffer_add(into, name);
}

bool heap_words_add_name(struct buffer *into, const struct view *view, struct json *node,
                         size_t room)
{
    const char *root = json_string_of(node, "root");
    const char *name = root ? root : json_string_of(node, "type");
    if (!name)
        return false;
    AUTO_BUFFER struct buffer respelled = {0};
    respell_shared(&respelled, name);
    AUTO_BUFFER struct buffer shorter = {0};
    shorten_name(&shorter, buffer_text(&respelled), room);
    text_add(into, view, buffer_text(&shorter));
    return true;
}

void heap_words_add_count(struct buffer *into, int64_t count, const char *noun)
{
    buffer_format(into, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

void heap_words_add_retained(struct buffer *into, struct json *node)
{
    heap_words_add_count(into, json_integer_of(node, "retained_objects"), "object");
    buffer_format(into, ", %s", heap_words_size(node, "retained_bytes").text);
}

struct size_text heap_words_size(struct json *object, const char *key)
{
    return size_text((uint64_t)json_integer_of(object, key));
}
