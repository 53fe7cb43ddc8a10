#include "backtracer/inspect/heap/graph_json.h"

#include "backtracer/inspect/heap/roots.h"

enum {
    NODES_PER_FLUSH = 256
};

static void write_edges(const struct heap *heap, struct json_writer *json, size_t first, size_t end,
                        void (*flush)(void *), void *argument)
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
            json_close_object(json);
            if (i % NODES_PER_FLUSH == 0)
                flush(argument);
        }
    }
}

void graph_json_write(const struct heap *heap, struct json_writer *json, void (*flush)(void *),
                      void *argument)
{
    json_open_array(json, "objects");
    for (uint32_t node = 0; node < heap->object_count; node++) {
        json_open_object(json, NULL);
        json_put_address(json, "address", heap->objects[node].address);
        json_put_integer(json, "size", (int64_t)heap_size_of(heap, node));
        json_put_string(json, "type", heap->types[heap->objects[node].type]);
        json_close_object(json);
        if (node % NODES_PER_FLUSH == 0)
            flush(argument);
    }
    json_close_array(json);
    json_open_array(json, "edges");
    write_edges(heap, json, 0, heap->object_count, flush, argument);
    json_close_array(json);
    json_open_array(json, "roots");
    write_edges(heap, json, heap->object_count, heap_node_count(heap), flush, argument);
    json_close_array(json);
}
