#include "backtracer/report/json/heap.h"

void heap_json_read(struct report *report, struct json *tree)
{
    report->heap_summary =
        (void *)json_member(json_member(tree, "heap", JSON_IS_OBJECT), "summary", JSON_IS_OBJECT);
}

/* In a report that was read back, it is one of the other fields, graph and all. */
void heap_json_write(struct json_writer *json, const struct report *report,
                     void (*write_graph)(struct json_writer *json, void *graph), void *graph)
{
    if (!report->heap_summary || report->source)
        return;
    json_open_object(json, "heap");
    json_put_tree(json, "summary", (void *)report->heap_summary);
    if (write_graph)
        write_graph(json, graph);
    json_close_object(json);
}
