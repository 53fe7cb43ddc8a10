/* The whole graph as JSON. It can be gigabytes, so it is written in pieces. */
#include "backtracer/inspect/heap/heap.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/recorded/sizes.h"
#include "backtracer/inspect/heap/roots.h"
#include "backtracer/inspect/heap/sites/sites.h"
#include "backtracer/inspect/heap/types/types.h"
#include "backtracer/report/json/document.h"

enum {
    FLUSH_SIZE = 64 * 1024,
    /* A frame takes four times the text of an object, so in a large heap each gets fewer. */
    FRAMES_IN_ALL = 1 << 20,
    FRAMES_EACH_MAX = 16,
    REMEMBERED_TEXT_MAX = 16 << 20,
};

/* Many objects have the same stack, so its text is made once. */
struct stack_texts {
    const struct document *document;
    struct text_span {
        size_t start, length;
    } * spans; /* by stack number */
    struct buffer text;
    struct stack stack;
};

static void stack_texts_deinit(struct stack_texts *texts)
{
    free(texts->spans);
    buffer_deinit(&texts->text);
    free(texts->stack.frames);
}

static void write_stack(struct stack_texts *texts, struct json_writer *json, uint32_t number)
{
    const struct heap *heap = texts->document->view->heap;
    struct text_span *span = &texts->spans[number];
    if (span->length) {
        buffer_append(json->into, buffer_text(&texts->text) + span->start, span->length);
        return;
    }
    if (!heap->recorded->stacks[number].count)
        return;
    heap_sites_fill_stack(heap, number, MIN(FRAMES_IN_ALL / heap->object_count, FRAMES_EACH_MAX),
                          &texts->stack);
    size_t start = json->into->length;
    describe_stack(texts->document, &(struct fields){json}, "allocated_at", &texts->stack,
                   OPTION_UNLIMITED);
    if (texts->text.length < REMEMBERED_TEXT_MAX) {
        struct text_span made = {texts->text.length, json->into->length - start};
        buffer_append(&texts->text, json->into->bytes + start, made.length);
        *span = made;
    }
}

static void close_element(const struct heap *heap, struct json_writer *json)
{
    json_close_object(json);
    if (json->into->length >= FLUSH_SIZE && heap->listener.take_text) {
        heap->listener.take_text(heap->listener.argument, json->into);
        buffer_truncate(json->into, 0);
    }
}

static void write_edges(const struct heap *heap, struct json_writer *json, size_t first, size_t end)
{
    AUTO_BUFFER struct buffer name = {0};
    for (size_t from = first; from < end; from++) {
        if (from >= heap->object_count) {
            buffer_truncate(&name, 0);
            roots_add_name(&name, &heap->roots[from - heap->object_count]);
        }
        for (uint32_t i = heap->first_edge[from]; i < heap->first_edge[from + 1]; i++) {
            json_open_object(json, NULL);
            if (from < heap->object_count)
                json_put_address(json, "from", heap->objects[from].address);
            else
                json_put_string(json, "name", buffer_text(&name));
            json_put_integer(json, "offset", (int64_t)(heap->edges[i].word * sizeof(uint64_t)));
            json_put_address(json, "to", heap->objects[heap->edges[i].to].address);
            if (heap->typing) {
                struct heap_field field = heap_types_field(heap, (uint32_t)from, i);
                json_put_string(json, "field", field.name);
                json_put_flag(json, "inner", field.is_inner);
            }
            close_element(heap, json);
        }
    }
}

void graph_json_write(const struct document *document, struct json_writer *json)
{
    const struct heap *heap = document->view->heap;
    CLEANUP(stack_texts_deinit) struct stack_texts texts = {document};
    if (heap_has_sites(heap))
        texts.spans = alloc_zeroed(heap->recorded->stack_count, sizeof *texts.spans);
    json_open_array(json, "objects");
    for (uint32_t node = 0; node < heap->object_count; node++) {
        json_open_object(json, NULL);
        json_put_address(json, "address", heap->objects[node].address);
        json_put_integer(json, "size", (int64_t)heap_bytes_of(heap, node));
        json_put_string(json, "type", heap->types[heap->objects[node].type]);
        if (texts.spans)
            write_stack(&texts, json, recorded_stack_of(heap, node));
        close_element(heap, json);
    }
    json_close_array(json);
    json_open_array(json, "edges");
    write_edges(heap, json, 0, heap->object_count);
    json_close_array(json);
    json_open_array(json, "roots");
    write_edges(heap, json, heap->object_count, heap_node_count(heap));
    json_close_array(json);
}
