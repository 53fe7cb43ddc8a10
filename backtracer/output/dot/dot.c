#include "backtracer/output/dot/dot.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/text/heap/heap_words.h"
#include "backtracer/output/text/heap/site_words.h"
#include "backtracer/output/text/style.h"

enum {
    RETAINERS_DRAWN = 6,
    LEAKS_DRAWN = 3,
    NAME_ROOM = 48,
    LABEL_LINE_MAX = 200,
};

static const char plain[] = "white";
static const char root_fill[] = "#d5e8d4";
static const char retainer_fill[] = "#ffe6b3";
static const char lost_fill[] = "#f8cecc";

struct drawing {
    const struct view *view; /* without colour */
    struct buffer *into;
    const char **roots; /* a root's id is its place here */
    size_t root_count, root_capacity;
    struct arena arena;
};

static const char *address_id(struct drawing *drawing, uint64_t address)
{
    return arena_format(&drawing->arena, "\"0x%" PRIx64 "\"", address);
}

static const char *id_of(struct drawing *drawing, const struct heap_node *node)
{
    const char *root = node->root;
    if (!root)
        return address_id(drawing, node->address);
    size_t i = 0;
    while (i < drawing->root_count && strcmp(drawing->roots[i], root) != 0)
        i++;
    if (i == drawing->root_count) {
        drawing->roots = alloc_grow(drawing->roots, &drawing->root_capacity, i + 1, sizeof root);
        drawing->roots[drawing->root_count++] = root;
    }
    return arena_format(&drawing->arena, "root%zu", i);
}

/* Even between quotes, Graphviz expands backslash sequences and HTML entities. */
static void add_label_text(struct buffer *into, const struct buffer *line)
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
}

static void add_label_line(struct buffer *into, const struct buffer *line)
{
    add_label_text(into, line);
    buffer_add(into, "\\n");
}

static void add_name(struct buffer *into, const struct drawing *drawing, const char *name)
{
    AUTO_BUFFER struct buffer shown = {0};
    heap_words_add_name(&shown, drawing->view, name, NAME_ROOM);
    add_label_text(into, &shown);
}

static void add_site_line(struct drawing *drawing, const char *words, const struct stack *stack)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_add(&line, words);
    site_words_add_place(&line, drawing->view, stack, NAME_ROOM);
    add_label_line(drawing->into, &line);
}

/* What a retainer keeps alive, or what was lost with a leak and those like it. */
static void add_amounts(struct drawing *drawing, const struct heap_retainer *retainer)
{
    if (retainer->objects > !retainer->node.root)
        buffer_format(drawing->into, "keeps %s\\n",
                      heap_words_amount(retainer->objects, retainer->bytes).text);
    const struct heap_site *biggest = retainer->sites.count ? retainer->sites.all : NULL;
    if (biggest && biggest->allocated_at &&
        !site_words_are_same(retainer->node.allocated_at, biggest->allocated_at)) {
        AUTO_FREE char *words = alloc_format("%s from ", size_text(biggest->bytes).text);
        add_site_line(drawing, words, biggest->allocated_at);
    }
    const struct heap_leak_group *group = retainer->same_site;
    if (group && group->count > 1)
        buffer_format(drawing->into, "one of %" PRId64 " from there: %s\\n", group->count,
                      heap_words_amount(group->objects, group->bytes).text);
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
static void draw_node(struct drawing *drawing, const struct heap_retainer *retainer,
                      const char *fill)
{
    struct buffer *into = drawing->into;
    const struct heap_node *node = &retainer->node;
    AUTO_FREE char *opening = alloc_format("%s [label=\"", id_of(drawing, node));
    if (!begin_once(drawing, opening))
        return;
    if (heap_words_name_of(node)) {
        add_name(into, drawing, heap_words_name_of(node));
        buffer_add(into, "\\n");
    }
    if (!node->root)
        buffer_format(into, "0x%" PRIx64 " (%s)\\n", node->address, size_text(node->size).text);
    if (node->allocated_at)
        add_site_line(drawing, "from ", node->allocated_at);
    add_amounts(drawing, retainer);
    buffer_format(into, "\", fillcolor=\"%s\"%s];", node->root ? root_fill : fill,
                  node->root ? ", style=\"filled,rounded\"" : "");
}

static void draw_pointers(struct drawing *drawing, struct heap_pointers pointers, const char *fill)
{
    for (size_t i = 0; i < pointers.count; i++) {
        const struct heap_pointer *at = &pointers.all[i];
        AUTO_BUFFER struct buffer edge = {0};
        if (!at->omitted) {
            draw_node(drawing, &(struct heap_retainer){at->from}, fill);
            buffer_format(&edge, "%s -> %s [label=\" ", id_of(drawing, &at->from),
                          address_id(drawing, at->to));
            if (at->field)
                add_name(&edge, drawing, at->field);
            else
                buffer_format(&edge, "+%" PRId64, at->offset);
            buffer_add(&edge, " \"];");
        } else if (i && i + 1 < pointers.count) {
            buffer_format(&edge, "%s -> %s [label=\" %" PRId64 " pointers \", style=dashed];",
                          address_id(drawing, at[-1].to), id_of(drawing, &at[1].from), at->omitted);
        }
        begin_once(drawing, buffer_text(&edge));
    }
}

static void draw_holders(struct drawing *drawing, const struct heap_holders *holders)
{
    draw_node(drawing, &holders->object, retainer_fill);
    draw_pointers(drawing, holders->object.path, plain);
    draw_pointers(drawing, holders->pointers, plain);
    int64_t drawn = (int64_t)holders->pointers.count;
    if (holders->pointer_count > drawn)
        buffer_format(drawing->into,
                      "\n  more [label=\"%" PRId64 " more pointers\", style=dashed];"
                      "\n  more -> %s [style=dashed];",
                      holders->pointer_count - drawn, id_of(drawing, &holders->object.node));
}

static void draw_retainers(struct drawing *drawing, const struct heap_retainers *retainers)
{
    size_t count = heap_words_retainer_count(retainers, RETAINERS_DRAWN);
    for (size_t i = 0; i < count; i++)
        draw_node(drawing, &retainers->all[i], retainer_fill);
    for (size_t i = 0; i < count; i++)
        draw_pointers(drawing, retainers->all[i].path, plain);
}

static void draw_leaks(struct drawing *drawing, struct heap_retainers leaks)
{
    for (size_t i = 0; i < MIN(leaks.count, LEAKS_DRAWN); i++) {
        draw_node(drawing, &leaks.all[i], lost_fill);
        draw_pointers(drawing, leaks.all[i].cycle, lost_fill);
    }
}

static void draw_unreachable(struct drawing *drawing, const struct heap_unreachable *unreachable)
{
    if (!unreachable || !unreachable->totals.objects)
        return;
    buffer_format(drawing->into,
                  "\n  subgraph cluster_unreachable {"
                  "\n  label=\"Unreachable: %s\"; color=\"#b85450\"; style=dashed;",
                  heap_words_amount(unreachable->totals.objects, unreachable->totals.bytes).text);
    draw_leaks(drawing, unreachable->lost);
    draw_leaks(drawing, unreachable->cycles);
    buffer_add(drawing->into, "\n  }");
}

static void add_title(struct buffer *into, const struct view *view)
{
    const struct report *report = view->report;
    const struct heap_summary *summary = report->heap_summary;
    AUTO_BUFFER struct buffer title = {0};
    text_print(&title, view, STYLE_PLAIN, "%s (pid %d): %s%s",
               report->process_name ? report->process_name : "process", report->pid,
               heap_words_amount(summary->totals.objects, summary->totals.bytes).text,
               summary->is_partial ? " (examined only in part)" : "");
    if (summary->residence)
        buffer_format(&title, ", of %s %s", size_text((uint64_t)summary->residence->resident).text,
                      summary->residence->is_of_core ? "in the core" : "resident");
    buffer_add(into, "\n  label=\"");
    add_label_line(into, &title);
    buffer_add(into, "\";");
}

void dot_render(const struct view *view, struct buffer *into)
{
    struct view colorless = *view;
    colorless.options.color = WHEN_NO;
    struct drawing drawing = {&colorless, into};
    const struct heap_summary *summary = view->report->heap_summary;
    buffer_add(into, "digraph heap {\n"
                     "  graph [rankdir=LR, labelloc=t, fontname=Helvetica];\n"
                     "  node [shape=box, style=filled, fillcolor=white, fontname=Helvetica, "
                     "fontsize=11];\n"
                     "  edge [fontname=Helvetica, fontsize=10];");
    add_title(into, view);
    if (summary->holders) {
        draw_holders(&drawing, summary->holders);
    } else {
        draw_retainers(&drawing, &summary->retainers);
        draw_unreachable(&drawing, summary->unreachable);
    }
    buffer_add(into, "\n}\n");
    free(drawing.roots);
    arena_deinit(&drawing.arena);
}
