#include "backtracer/inspect/heap/graph_json.h"

enum {
    NODES_PER_FLUSH = 256
};

void graph_json_write_node(const struct heap *heap, struct json_writer *json, uint32_t node)
{
    if (node >= heap->object_count) {
        json_put_string(json, "root", heap->roots[node - heap->object_count].name);
        return;
    }
    json_put_address(json, "address", heap->objects[node].address);
    json_put_integer(json, "size", (int64_t)heap_size_of(heap, node));
    json_put_string(json, "type", heap->types[heap->objects[node].type]);
}

void graph_json_write_edge(const struct heap *heap, struct json_writer *json, uint32_t edge)
{
    json_put_integer(json, "offset", (int64_t)(heap->edges[edge].word * sizeof(uint64_t)));
    json_put_address(json, "to", heap->objects[heap->edges[edge].to].address);
}

static void write_edges(const struct heap *heap, struct json_writer *json, size_t first, size_t end,
                        void (*flush)(void *), void *argument)
{
    for (size_t from = first; from < end; from++) {
        for (uint32_t i = heap->first_edge[from]; i < heap->first_edge[from + 1]; i++) {
            json_open_object(json, NULL);
            if (from < heap->object_count)
                json_put_address(json, "from", heap->objects[from].address);
            else
                json_put_string(json, "name", heap->roots[from - heap->object_count].name);
            graph_json_write_edge(heap, json, i);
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
        graph_json_write_node(heap, json, node);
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
