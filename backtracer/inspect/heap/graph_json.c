/* The whole graph as JSON. It can be gigabytes, so it is written in pieces. */
#include "backtracer/inspect/heap/heap.h"
#include "backtracer/inspect/heap/roots.h"
#include "backtracer/report/json/document.h"

enum {
    FLUSH_SIZE = 64 * 1024
};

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
            close_element(heap, json);
        }
    }
}

void graph_json_write(const struct document *document, struct json_writer *json)
{
    const struct heap *heap = document->view->heap;
    json_open_array(json, "objects");
    for (uint32_t node = 0; node < heap->object_count; node++) {
        json_open_object(json, NULL);
        json_put_address(json, "address", heap->objects[node].address);
        json_put_integer(json, "size", (int64_t)heap_size_of(heap, node));
        json_put_string(json, "type", heap->types[heap->objects[node].type]);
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
