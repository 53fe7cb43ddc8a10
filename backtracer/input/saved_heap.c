#include "backtracer/input/saved_heap.h"

#include <string.h>

#include "backtracer/input/decompressor.h"
#include "backtracer/input/line_reader.h"

enum {
    HEAP_DEPTH = 2, /* of the members of `heap` */
    KEPT_MAX = 64 << 20,
};

/* Copies JSON as it comes, less the graph: a tree of that would take twenty times the file. */
struct sieve {
    struct buffer kept;
    size_t depth;
    size_t key_start, key_end; /* in `kept`, of the last string */
    bool is_in_string, is_escaped, is_in_graph;
    bool has_ended;
};

static bool is_at_graph(const struct sieve *sieve)
{
    static const char *const lists[] = {"\"objects\"", "\"edges\"", "\"roots\""};
    for (size_t i = 0; i < COUNT_OF(lists) && sieve->depth == HEAP_DEPTH; i++) {
        if (sieve->key_end - sieve->key_start == strlen(lists[i]) &&
            memcmp(sieve->kept.bytes + sieve->key_start, lists[i], strlen(lists[i])) == 0)
            return true;
    }
    return false;
}

static void sift_byte(struct sieve *sieve, char byte)
{
    bool opens_graph = false;
    if (sieve->is_in_string) {
        sieve->is_in_string = sieve->is_escaped || byte != '"';
        sieve->is_escaped = !sieve->is_escaped && byte == '\\';
        sieve->key_end = sieve->kept.length + 1;
    } else if (byte == '"') {
        sieve->is_in_string = true;
        sieve->key_start = sieve->kept.length;
    } else if (byte == '{' || byte == '[') {
        opens_graph = byte == '[' && !sieve->is_in_graph && is_at_graph(sieve);
        sieve->depth++;
    } else if (byte == '}' || byte == ']') {
        sieve->has_ended = --sieve->depth == 0;
        sieve->is_in_graph &= sieve->depth > HEAP_DEPTH;
        sieve->key_end = sieve->key_start;
    } else if (byte == ' ' || byte == '\t' || byte == '\r') {
        return;
    }
    if (!sieve->is_in_graph)
        buffer_append(&sieve->kept, &byte, 1);
    sieve->is_in_graph |= opens_graph;
}

/* Whatever stands before the first brace, such as a byte-order mark, is passed over. */
static void sift(void *argument, char *text, size_t length)
{
    struct sieve *sieve = argument;
    for (size_t i = 0; i < length && !sieve->has_ended && sieve->kept.length < KEPT_MAX; i++) {
        if (sieve->depth || text[i] == '{')
            sift_byte(sieve, text[i]);
    }
}

static bool needs_all(void *argument, const char *text, size_t length)
{
    (void)argument, (void)text, (void)length;
    return true;
}

struct json *saved_heap_read(int fd, struct buffer *problem)
{
    struct sieve sieve = {0};
    struct line_reader reader = {sift, needs_all, &sieve};
    struct decompressor *stored = decompressor_create(fd);
    const void *block;
    for (size_t size; !sieve.has_ended && sieve.kept.length < KEPT_MAX &&
                      (size = decompressor_read(stored, &block));) {
        line_reader_add(&reader, block, size);
        line_reader_flush(&reader);
    }
    line_reader_finish(&reader);

    struct json *tree = NULL;
    const char *damage = NULL;
    if (decompressor_error(stored))
        buffer_format(problem, "cannot be read: %s", decompressor_error(stored));
    else if (!sieve.kept.length)
        damage = "holds no JSON; save it with 'inquest heap --format=json'";
    else if (sieve.kept.length >= KEPT_MAX)
        damage = "has more than 64 MiB besides the heap's graph";
    else
        damage = sieve.has_ended ? json_parse(sieve.kept.bytes, &tree) : "is cut short";
    if (damage)
        buffer_add(problem, damage);
    decompressor_destroy(stored);
    buffer_deinit(&sieve.kept);
    return tree;
}
