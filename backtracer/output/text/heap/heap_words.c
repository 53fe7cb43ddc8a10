#include "backtracer/output/text/heap/heap_words.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/output/text/shorten.h"
#include "backtracer/output/text/style.h"

enum {
    TINY_SHARE = 1000 /* one part in so many */
};

size_t heap_words_retainer_count(const struct heap_retainers *retainers, size_t most)
{
    size_t count = MIN(retainers->count, most);
    while (count && retainers->all[count - 1].bytes < retainers->all[0].bytes / TINY_SHARE)
        count--;
    return count;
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

void heap_words_add_name(struct buffer *into, const struct view *view, const char *name,
                         size_t room)
{
    AUTO_BUFFER struct buffer respelled = {0};
    respell_shared(&respelled, name);
    AUTO_BUFFER struct buffer shorter = {0};
    shorten_name(&shorter, buffer_text(&respelled), room);
    text_add(into, view, buffer_text(&shorter));
}

bool heap_words_is_in_root(const char *field, const char *root)
{
    return strncmp(field, root, strlen(root)) == 0 && strchr(".[", field[strlen(root)]);
}

struct heap_phrase heap_words_count(int64_t count, const char *noun)
{
    struct heap_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%" PRId64 " %s%s", count, noun,
             count == 1 ? "" : "s");
    return phrase;
}

struct heap_phrase heap_words_amount(int64_t objects, int64_t bytes)
{
    struct heap_phrase phrase = heap_words_count(objects, "object");
    size_t used = strlen(phrase.text);
    snprintf(phrase.text + used, sizeof phrase.text - used, ", %s", size_text(bytes).text);
    return phrase;
}
