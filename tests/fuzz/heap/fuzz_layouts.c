/* The input is a stream of layouts, which is then laid over a small graph, and also a query. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/types/types.h"
#include "backtracer/inspect/heap/types/typing.h"
#include "tests/fuzz/fuzz.h"

enum {
    OBJECTS = 12,
    EDGES_EACH = 3,
};

/* One root without a symbol comes last. Every node points to three objects. */
static void make_graph(struct heap *heap, struct heap_object *objects, struct heap_edge *edges)
{
    heap->objects = objects;
    heap->object_count = OBJECTS;
    heap->edges = edges;
    heap->type_count = 2;
    heap->roots = alloc_grow(NULL, &heap->root_capacity, 1, sizeof *heap->roots);
    heap->roots[heap->root_count++] = (struct heap_root){ROOT_GLOBAL};
    heap->first_edge =
        alloc_grow(NULL, &heap->first_edge_capacity, OBJECTS + 2, sizeof *heap->first_edge);
    for (uint32_t node = 0; node <= OBJECTS; node++) {
        if (node < OBJECTS)
            objects[node] = (struct heap_object){.words = 3 + 2 * (node % 4), .type = node == 5};
        heap->first_edge[node] = (uint32_t)heap->edge_count;
        for (uint32_t i = 0; i < EDGES_EACH; i++)
            edges[heap->edge_count++] =
                (struct heap_edge){.to = (node * 5 + i * i) % OBJECTS, .word = i};
    }
    heap->first_edge[OBJECTS + 1] = (uint32_t)heap->edge_count;
}

static void lay_over_graph(struct heap_typing *typing)
{
    struct image image = {.is_program = true};
    struct process process = {.images = (struct image *[]){&image}, .image_count = 1};
    struct heap heap = {&(struct inspection){.process = &process}, .typing = typing};
    struct heap_object objects[OBJECTS];
    struct heap_edge edges[(OBJECTS + 1) * EDGES_EACH];
    make_graph(&heap, objects, edges);
    type_sources_take(&heap);
    type_sources_name_roots(&heap);
    REQUIRE(heap.first_edge[heap_node_count(&heap)] == heap.edge_count);
    typing->marks = alloc_zeroed(OBJECTS, sizeof *typing->marks);
    type_flow_run(&heap, typing->marks, DEADLINE_NEVER);
    for (uint32_t node = 0; node < heap_node_count(&heap); node++) {
        for (uint32_t edge = heap.first_edge[node]; edge < heap.first_edge[node + 1]; edge++)
            fuzz_touch(heap_types_field(&heap, node, edge).name);
    }
    free(heap.roots);
    free(heap.first_edge);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct heap_typing *typing = alloc_zeroed(1, sizeof *typing);
    if (layouts_read(&typing->layouts, reader_over(data, size)))
        lay_over_graph(typing);
    heap_typing_destroy(typing);

    CLEANUP(layout_query_deinit) struct layout_query query = {0};
    bool is_query = layout_query_read(&query, reader_over(data, size));
    for (size_t i = 0; is_query && i < query.image_count; i++)
        REQUIRE(query.images[i].described.is_foreign && !*query.images[i].described.path);
    for (size_t i = 0; is_query && i < query.class_count; i++)
        REQUIRE(query.classes[i].image < query.image_count);
    return 0;
}
