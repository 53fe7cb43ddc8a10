/* Where types flow from: variables, which roots lie in, and classes. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/types/typing.h"
#include "backtracer/target/memory/tls.h"

enum {
    WORD = sizeof(uint64_t)
};

static void add_variable(struct typed_variables *list, const struct layout_subject *subject,
                         uint64_t bias)
{
    list->all = alloc_grow(list->all, &list->capacity, list->count + 1, sizeof *list->all);
    list->all[list->count++] =
        (struct typed_variable){subject->place + bias, subject->layout, subject->name};
}

static int compare_variables(const void *left, const void *right)
{
    return COMPARE(((const struct typed_variable *)left)->address,
                   ((const struct typed_variable *)right)->address);
}

static void sort_variables(struct typed_variables *list)
{
    if (list->count)
        qsort(list->all, list->count, sizeof *list->all, compare_variables);
}

/* In split DWARF, gcc gives the address of a variable's first value in place of its offset. */
static uint64_t tls_bias(const struct image *program, uint64_t place)
{
    const Elf64_Phdr *segment = image_segment(program, PT_TLS);
    return segment && place >= segment->p_memsz ? -segment->p_vaddr : 0;
}

void type_sources_take(struct heap *heap)
{
    struct heap_typing *typing = heap->typing;
    const struct process *process = heap->inspection->process;
    typing->class_layouts = arena_alloc(&typing->arena, heap->type_count * sizeof(uint32_t));
    for (size_t i = 0; i < typing->layouts.subject_count; i++) {
        const struct layout_subject *subject = &typing->layouts.subjects[i];
        if (subject->image >= process->image_count)
            continue;
        const struct image *image = process->images[subject->image];
        if (subject->kind == LAYOUT_RECORD_GLOBAL && *subject->name) {
            add_variable(&typing->globals, subject, image->bias);
        } else if (subject->kind == LAYOUT_RECORD_THREAD_LOCAL && image->is_program) {
            add_variable(&typing->thread_locals, subject, tls_bias(image, subject->place));
            typing->program = image;
        } else if (subject->kind == LAYOUT_RECORD_CLASS &&
                   subject->place < less_or_zero(heap->type_count, 1)) {
            typing->class_layouts[subject->place + 1] = subject->layout;
        }
    }
    sort_variables(&typing->globals);
    sort_variables(&typing->thread_locals);
}

const struct typed_variable *type_sources_variable(const struct heap *heap,
                                                   const struct heap_root *root, uint32_t edge,
                                                   uint64_t *offset)
{
    const struct heap_typing *typing = heap->typing;
    const struct typed_variables *list = &typing->globals;
    uint64_t address = roundup(root->address, WORD) + (uint64_t)heap->edges[edge].word * WORD;
    if (root->kind == ROOT_TLS && typing->program) {
        list = &typing->thread_locals;
        address -= tls_program_block(typing->program, root->thread_pointer);
    } else if (root->kind != ROOT_GLOBAL) {
        return NULL;
    }
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (list->all[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    const struct typed_variable *variable = &list->all[low - 1];
    *offset = address - variable->address;
    return *offset < typing->layouts.all[variable->layout].is.size ? variable : NULL;
}

struct piece {
    struct heap_root root;
    uint32_t first_edge;
    uint32_t words_before; /* by which its edges counted from further back */
};

static struct piece piece_at(const struct heap *heap, const struct heap_root *root, uint32_t edge)
{
    uint64_t offset;
    const struct typed_variable *variable = root->kind == ROOT_GLOBAL && !root->symbol
                                                ? type_sources_variable(heap, root, edge, &offset)
                                                : NULL;
    struct piece piece = {*root, edge};
    if (variable && variable->address >= root->address) {
        piece.words_before = (uint32_t)((variable->address - root->address) / WORD);
        piece.root.address += (uint64_t)piece.words_before * WORD;
        piece.root.symbol = variable->name;
    }
    return piece;
}

void type_sources_name_roots(struct heap *heap)
{
    AUTO_FREE struct piece *pieces = NULL;
    size_t count = 0, capacity = 0;
    for (size_t i = 0; i < heap->root_count; i++) {
        const uint32_t *first_edge = &heap->first_edge[heap->object_count + i];
        const struct heap_root *root = &heap->roots[i];
        uint32_t end = root->kind == ROOT_GLOBAL && !root->symbol ? first_edge[1] : 0;
        uint32_t edge = first_edge[0];
        do {
            struct piece piece =
                end > edge ? piece_at(heap, root, edge) : (struct piece){*root, edge};
            if (count && edge != first_edge[0] &&
                piece.root.symbol == pieces[count - 1].root.symbol)
                continue;
            pieces = alloc_grow(pieces, &capacity, count + 1, sizeof piece);
            pieces[count++] = piece;
        } while (++edge < end);
    }
    /* Nothing changes until nothing can fail. */
    uint32_t end = heap->first_edge[heap_node_count(heap)];
    heap->roots = alloc_grow(heap->roots, &heap->root_capacity, count + 1, sizeof *heap->roots);
    heap->first_edge = alloc_grow(heap->first_edge, &heap->first_edge_capacity,
                                  heap->object_count + count + 1, sizeof *heap->first_edge);
    heap->root_count = count;
    heap->first_edge[heap_node_count(heap)] = end;
    for (size_t i = count; i-- > 0; end = pieces[i].first_edge) {
        heap->roots[i] = pieces[i].root;
        heap->first_edge[heap->object_count + i] = pieces[i].first_edge;
        for (uint32_t edge = pieces[i].first_edge; pieces[i].words_before && edge < end; edge++)
            heap->edges[edge].word -= pieces[i].words_before;
    }
}
