#include "backtracer/output/dot.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/heap_words.h"
#include "backtracer/output/text/style.h"

enum {
    RETAINERS_DRAWN = 6,
    ISLANDS_DRAWN = 3,
    NAME_ROOM = 48,
    LABEL_LINE_MAX = 200,
};

static const char plain[] = "white";
static const char root_fill[] = "#d5e8d4";
static const char retainer_fill[] = "#ffe6b3";
static const char lost_fill[] = "#f8cecc";

struct drawing {
    const struct view *view;
    struct buffer *into;
    const char **roots; /* a root's id is its place here */
    size_t root_count, root_capacity;
};

struct node_id {
    char text[24];
};

static struct node_id address_id(struct json *node, const char *key)
{
    struct node_id id;
    snprintf(id.text, sizeof id.text, "\"0x%" PRIx64 "\"", json_address_of(node, key));
    return id;
}

static struct node_id id_of(struct drawing *drawing, struct json *node)
{
    const char *root = json_string_of(node, "root");
    if (!root)
        return address_id(node, "address");
    size_t i = 0;
    while (i < drawing->root_count && strcmp(drawing->roots[i], root) != 0)
        i++;
    if (i == drawing->root_count) {
        drawing->roots = alloc_grow(drawing->roots, &drawing->root_capacity, i + 1, sizeof root);
        drawing->roots[drawing->root_count++] = root;
    }
    struct node_id id;
    snprintf(id.text, sizeof id.text, "root%" PRIu32, (uint32_t)i);
    return id;
}

/* Even between quotes, Graphviz expands backslash sequences and HTML entities. */
static void add_label_line(struct buffer *into, const struct buffer *line)
{
    const char *text = buffer_text(line);
    for (const char *at = text; *at; at++) {
        bool continues_character = (*at & 0xc0) == 0x80;
        if (at - text >= LABEL_LINE_MAX && !continues_character) {
            buffer_add(into, "...");
            break;
        }
        buffer_add(into, *at == '"' || *at == '\\' ? "\\" : "");
        buffer_append(into, at, 1);
        buffer_add(into, *at == '&' ? "amp;" : "");
    }
    buffer_add(into, "\\n");
}

/* Paths overlap, and the drawing is small enough to search. */
static bool begin_once(struct drawing *drawing, const char *statement)
{
    AUTO_FREE char *line = alloc_format("\n  %s", statement);
    bool is_new = !strstr(buffer_text(drawing->into), line);
    if (is_new)
        buffer_add(drawing->into, line);
    return is_new;
}

/* The first drawing of a node is the one that counts. */
static void draw_node(struct drawing *drawing, struct json *node, const char *fill)
{
    struct buffer *into = drawing->into;
    AUTO_FREE char *opening = alloc_format("%s [label=\"", id_of(drawing, node).text);
    if (!begin_once(drawing, opening))
        return;
    AUTO_BUFFER struct buffer name = {0};
    if (heap_words_add_name(&name, drawing->view, node, NAME_ROOM))
        add_label_line(into, &name);
    bool is_root = json_string_of(node, "root");
    if (!is_root)
        buffer_format(into, "0x%" PRIx64 " (%s)\\n", json_address_of(node, "address"),
                      heap_words_size(node, "size").text);
    if (json_integer_of(node, "retained_objects") > !is_root) {
        buffer_add(into, "keeps ");
        heap_words_add_retained(into, node);
    }
    buffer_format(into, "\", fillcolor=\"%s\"%s];", is_root ? root_fill : fill,
                  is_root ? ", style=\"filled,rounded\"" : "");
}

static void draw_pointers(struct drawing *drawing, struct json *owner, const char *key,
                          const char *fill)
{
    struct heap_list steps = heap_words_list(owner, key, HEAP_LIST_MAX);
    for (struct json **at = steps.begin; at != steps.end; at++) {
        AUTO_BUFFER struct buffer edge = {0};
        int64_t omitted = json_integer_of(*at, "omitted");
        if (!omitted) {
            draw_node(drawing, *at, fill);
            buffer_format(&edge, "%s -> %s [label=\" +%" PRId64 " \"];", id_of(drawing, *at).text,
                          address_id(*at, "to").text, json_integer_of(*at, "offset"));
        } else if (at != steps.begin && at + 1 != steps.end) {
            buffer_format(&edge, "%s -> %s [label=\" %" PRId64 " pointers \", style=dashed];",
                          address_id(at[-1], "to").text, id_of(drawing, at[1]).text, omitted);
        }
        begin_once(drawing, buffer_text(&edge));
    }
}

static void draw_holders(struct drawing *drawing, struct json *object)
{
    draw_node(drawing, object, retainer_fill);
    draw_pointers(drawing, object, "path", plain);
    draw_pointers(drawing, object, "pointers", plain);
    int64_t count = json_integer_of(object, "pointer_count");
    int64_t drawn = (int64_t)json_length(json_member(object, "pointers", JSON_IS_ARRAY));
    if (count > drawn)
        buffer_format(drawing->into,
                      "\n  more [label=\"%" PRId64 " more pointers\", style=dashed];"
                      "\n  more -> %s [style=dashed];",
                      count - drawn, id_of(drawing, object).text);
}

static void draw_retainers(struct drawing *drawing, struct json *summary)
{
    struct heap_list retainers = heap_words_retainers(summary, RETAINERS_DRAWN);
    for (struct json **at = retainers.begin; at != retainers.end; at++)
        draw_node(drawing, *at, retainer_fill);
    for (struct json **at = retainers.begin; at != retainers.end; at++)
        draw_pointers(drawing, *at, "path", plain);
}

static void draw_unreachable(struct drawing *drawing, struct json *unreachable)
{
    if (!json_integer_of(unreachable, "objects"))
        return;
    buffer_add(drawing->into, "\n  subgraph cluster_unreachable {\n  label=\"Unreachable: ");
    heap_words_add_count(drawing->into, json_integer_of(unreachable, "objects"), "object");
    buffer_format(drawing->into, ", %s\"; color=\"#b85450\"; style=dashed;",
                  heap_words_size(unreachable, "bytes").text);
    static const char *const kinds[] = {"lost", "cycles"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct heap_list islands = heap_words_list(unreachable, kinds[i], ISLANDS_DRAWN);
        for (struct json **at = islands.begin; at != islands.end; at++) {
            draw_node(drawing, *at, lost_fill);
            draw_pointers(drawing, *at, "pointers", lost_fill);
        }
    }
    buffer_add(drawing->into, "\n  }");
}

static void add_title(struct buffer *into, const struct view *view)
{
    const struct report *report = view->report;
    AUTO_BUFFER struct buffer title = {0};
    text_add(&title, view, report->process_name ? report->process_name : "process");
    buffer_format(&title, " (pid %d): ", report->pid);
    heap_words_add_count(&title, json_integer_of((void *)report->heap_summary, "objects"),
                         "object");
    buffer_format(&title, ", %s%s", heap_words_size((void *)report->heap_summary, "bytes").text,
                  json_flag_of((void *)report->heap_summary, "partial") ? " (read only in part)"
                                                                        : "");
    buffer_add(into, "\n  label=\"");
    add_label_line(into, &title);
    buffer_add(into, "\";");
}

void dot_render(const struct view *view, struct buffer *into)
{
    struct drawing drawing = {view, into};
    struct json *summary = (void *)(void *)view->report->heap_summary;
    buffer_add(into, "digraph heap {\n"
                     "  graph [rankdir=LR, labelloc=t, fontname=Helvetica];\n"
                     "  node [shape=box, style=filled, fillcolor=white, fontname=Helvetica, "
                     "fontsize=11];\n"
                     "  edge [fontname=Helvetica, fontsize=10];");
    add_title(into, view);
    struct json *holders = json_member(summary, "holders", JSON_IS_OBJECT);
    if (holders) {
        draw_holders(&drawing, holders);
    } else {
        draw_retainers(&drawing, summary);
        draw_unreachable(&drawing, json_member(summary, "unreachable", JSON_IS_OBJECT));
    }
    buffer_add(into, "\n}\n");
    free(drawing.roots);
}
