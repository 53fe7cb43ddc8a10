/* The functions that only some allocators have. None is called unless recording has begun. */
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>

#include "runtime-hook/recorder/entry/entry_point.h"

/* clang-format off */
#define OPERATORS(X) \
    X(_Znwm, ALLOCATES, a) X(_ZnwmRKSt9nothrow_t, ALLOCATES, a) \
    X(_ZnwmSt11align_val_t, ALLOCATES, a) X(_ZnwmSt11align_val_tRKSt9nothrow_t, ALLOCATES, a) \
    X(_Znam, ALLOCATES, a) X(_ZnamRKSt9nothrow_t, ALLOCATES, a) \
    X(_ZnamSt11align_val_t, ALLOCATES, a) X(_ZnamSt11align_val_tRKSt9nothrow_t, ALLOCATES, a) \
    X(_ZdlPv, FREES, a) X(_ZdlPvm, FREES, a) X(_ZdlPvRKSt9nothrow_t, FREES, a) \
    X(_ZdlPvSt11align_val_t, FREES, a) X(_ZdlPvmSt11align_val_t, FREES, a) \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, FREES, a) X(_ZdaPv, FREES, a) X(_ZdaPvm, FREES, a) \
    X(_ZdaPvRKSt9nothrow_t, FREES, a) X(_ZdaPvSt11align_val_t, FREES, a) \
    X(_ZdaPvmSt11align_val_t, FREES, a) X(_ZdaPvSt11align_val_tRKSt9nothrow_t, FREES, a)

#define LIBC_EXTRAS(X) \
    X(reallocarray, RESIZES, a, times(b, c)) X(reallocf, RESIZES_OR, a, b, true) \
    X(reallocarr, RESIZES_AT_A, times(b, c)) X(pvalloc, ALLOCATES, whole_pages(a)) \
    X(cfree, FREES, a) X(free_sized, FREES, a) X(free_aligned_sized, FREES, a)

#define JEMALLOC(X) \
    X(mallocx, ALLOCATES, a) X(rallocx, RESIZES_OR, a, b, false) \
    X(xallocx, RESIZES_IN_PLACE, result) X(sallocx, MEASURES, a) X(dallocx, FREES, a) \
    X(sdallocx, FREES, a)

#define TCMALLOC(X) \
    X(tc_malloc, ALLOCATES, a) X(tc_malloc_skip_new_handler, ALLOCATES, a) \
    X(tc_valloc, ALLOCATES, a) X(tc_new, ALLOCATES, a) X(tc_new_nothrow, ALLOCATES, a) \
    X(tc_new_aligned, ALLOCATES, a) X(tc_new_aligned_nothrow, ALLOCATES, a) \
    X(tc_newarray, ALLOCATES, a) X(tc_newarray_nothrow, ALLOCATES, a) \
    X(tc_newarray_aligned, ALLOCATES, a) X(tc_newarray_aligned_nothrow, ALLOCATES, a) \
    X(tc_calloc, ALLOCATES, a * b) X(tc_memalign, ALLOCATES, b) \
    X(tc_pvalloc, ALLOCATES, whole_pages(a)) X(tc_posix_memalign, ALLOCATES_AT_A, c) \
    X(tc_realloc, RESIZES, a, b) X(tc_malloc_size, MEASURES, a) X(tc_free, FREES, a) \
    X(tc_cfree, FREES, a) X(tc_free_sized, FREES, a) X(tc_free_aligned_sized, FREES, a) \
    X(tc_delete, FREES, a) X(tc_delete_sized, FREES, a) X(tc_delete_nothrow, FREES, a) \
    X(tc_delete_aligned, FREES, a) X(tc_delete_sized_aligned, FREES, a) \
    X(tc_delete_aligned_nothrow, FREES, a) X(tc_deletearray, FREES, a) \
    X(tc_deletearray_sized, FREES, a) X(tc_deletearray_nothrow, FREES, a) \
    X(tc_deletearray_aligned, FREES, a) X(tc_deletearray_sized_aligned, FREES, a) \
    X(tc_deletearray_aligned_nothrow, FREES, a)

#define MIMALLOC(X) \
    X(mi_malloc, ALLOCATES, a) X(mi_malloc_aligned, ALLOCATES, a) \
    X(mi_malloc_aligned_at, ALLOCATES, a) X(mi_zalloc, ALLOCATES, a) \
    X(mi_zalloc_aligned, ALLOCATES, a) X(mi_zalloc_aligned_at, ALLOCATES, a) \
    X(mi_malloc_small, ALLOCATES, a) X(mi_calloc, ALLOCATES, a * b) \
    X(mi_calloc_aligned, ALLOCATES, a * b) X(mi_calloc_aligned_at, ALLOCATES, a * b) \
    X(mi_mallocn, ALLOCATES, a * b) X(mi_realloc, RESIZES_OR, a, b, false) \
    X(mi_realloc_aligned, RESIZES_OR, a, b, false) \
    X(mi_realloc_aligned_at, RESIZES_OR, a, b, false) X(mi_rezalloc, RESIZES_OR, a, b, false) \
    X(mi_rezalloc_aligned, RESIZES_OR, a, b, false) \
    X(mi_rezalloc_aligned_at, RESIZES_OR, a, b, false) \
    X(mi_recalloc, RESIZES_OR, a, b * c, false) \
    X(mi_recalloc_aligned, RESIZES_OR, a, b * c, false) \
    X(mi_recalloc_aligned_at, RESIZES_OR, a, b * c, false) \
    X(mi_reallocn, RESIZES_OR, a, b * c, false) X(mi_reallocf, RESIZES_OR, a, b, true) \
    X(mi_strdup, COPIES_TEXT, true) X(mi_strndup, COPIES_TEXT, true) \
    X(mi_realpath, COPIES_TEXT, !b) X(mi_zalloc_small, ALLOCATES, a) X(mi_valloc, ALLOCATES, a) \
    X(mi_new, ALLOCATES, a) X(mi_new_aligned, ALLOCATES, a) X(mi_new_nothrow, ALLOCATES, a) \
    X(mi_new_aligned_nothrow, ALLOCATES, a) X(mi_new_n, ALLOCATES, a * b) \
    X(mi_memalign, ALLOCATES, b) X(mi_aligned_alloc, ALLOCATES, b) \
    X(mi_pvalloc, ALLOCATES, whole_pages(a)) X(mi_posix_memalign, ALLOCATES_AT_A, c) \
    X(mi_new_realloc, RESIZES_OR, a, b, false) X(mi_new_reallocn, RESIZES_OR, a, b * c, false) \
    X(mi_reallocarray, RESIZES_OR, a, b * c, false) \
    X(mi_aligned_recalloc, RESIZES_OR, a, b * c, false) \
    X(mi_aligned_offset_recalloc, RESIZES_OR, a, b * c, false) \
    X(mi_reallocarr, RESIZES_AT_A, times(b, c)) X(mi_expand, RESIZES_IN_PLACE, b) \
    X(mi__expand, RESIZES_IN_PLACE, b) X(mi_mbsdup, COPIES_TEXT, true) \
    X(mi_usable_size, MEASURES, a) X(mi_malloc_size, MEASURES, a) \
    X(mi_malloc_usable_size, MEASURES, a) X(mi_free, FREES, a) X(mi_cfree, FREES, a) \
    X(mi_free_size, FREES, a) X(mi_free_aligned, FREES, a) X(mi_free_size_aligned, FREES, a)

#define MIMALLOC_HEAPS(X) \
    X(mi_heap_malloc, ALLOCATES, b) X(mi_heap_malloc_aligned, ALLOCATES, b) \
    X(mi_heap_malloc_aligned_at, ALLOCATES, b) X(mi_heap_zalloc, ALLOCATES, b) \
    X(mi_heap_zalloc_aligned, ALLOCATES, b) X(mi_heap_zalloc_aligned_at, ALLOCATES, b) \
    X(mi_heap_malloc_small, ALLOCATES, b) X(mi_heap_calloc, ALLOCATES, b * c) \
    X(mi_heap_calloc_aligned, ALLOCATES, b * c) X(mi_heap_calloc_aligned_at, ALLOCATES, b * c) \
    X(mi_heap_mallocn, ALLOCATES, b * c) X(mi_heap_realloc, RESIZES_OR, b, c, false) \
    X(mi_heap_realloc_aligned, RESIZES_OR, b, c, false) \
    X(mi_heap_realloc_aligned_at, RESIZES_OR, b, c, false) \
    X(mi_heap_rezalloc, RESIZES_OR, b, c, false) \
    X(mi_heap_rezalloc_aligned, RESIZES_OR, b, c, false) \
    X(mi_heap_rezalloc_aligned_at, RESIZES_OR, b, c, false) \
    X(mi_heap_recalloc, RESIZES_OR, b, c * d, false) \
    X(mi_heap_recalloc_aligned, RESIZES_OR, b, c * d, false) \
    X(mi_heap_recalloc_aligned_at, RESIZES_OR, b, c * d, false) \
    X(mi_heap_reallocn, RESIZES_OR, b, c * d, false) X(mi_heap_reallocf, RESIZES_OR, b, c, true) \
    X(mi_heap_strdup, COPIES_TEXT, true) X(mi_heap_strndup, COPIES_TEXT, true) \
    X(mi_heap_realpath, COPIES_TEXT, !c) X(mi_heap_alloc_new, ALLOCATES, b) \
    X(mi_heap_alloc_new_n, ALLOCATES, b * c) X(mi_heap_destroy, DESTROYS_HEAP, a)

#define STRDUPS(X) X(strdup, COPIES_TEXT, true) X(strndup, COPIES_TEXT, true)

#define FUNCTIONS(X) LIBC_EXTRAS(X) JEMALLOC(X) TCMALLOC(X) MIMALLOC(X) MIMALLOC_HEAPS(X)
/* clang-format on */

#define COPIES_TEXT(real, is_allocated)                                                            \
    uintptr_t text = real(a, b, c, d, e);                                                          \
    if (text && (is_allocated))                                                                    \
        record_filled_allocation(FRAME, text, strlen((const char *)text) + 1);                     \
    return text

#define RESIZES_IN_PLACE(real, size)                                                               \
    uintptr_t result = real(a, b, c, d, e);                                                        \
    record_filled_allocation(FRAME, result ? a : 0, size);                                         \
    return result

#define RESIZES_AT_A(real, size)                                                                   \
    uintptr_t block = a ? *(uintptr_t *)a : 0;                                                     \
    uint32_t stack = record_resize_begun(FRAME, block);                                            \
    uintptr_t error = real(a, b, c, d, e);                                                         \
    bool has_worked = a && !(int)error;                                                            \
    record_resize_ended(stack, block, has_worked ? *(uintptr_t *)a : 0, size, has_worked);         \
    return error

#define DESTROYS_HEAP(real, heap)                                                                  \
    if ((heap) && real_mi_heap_visit_blocks)                                                       \
        real_mi_heap_visit_blocks(heap, false, (uintptr_t)discard_area, 0, 0);                     \
    return real(a, b, c, d, e)

static allocator_function *real_mi_heap_visit_blocks;

/* The start of a mi_heap_area_t: a page of blocks, which belongs to one heap. */
struct heap_area {
    uintptr_t start;
    size_t size;
};

static bool discard_area(const void *heap, const struct heap_area *area)
{
    (void)heap;
    record_discard(area->start, area->size);
    return true;
}

static uint64_t whole_pages(uint64_t size)
{
    uint64_t page = getauxval(AT_PAGESZ);
    return roundup(size, page);
}

#define DEFINE(name, body, ...)                                                                    \
    static allocator_function *real_##name;                                                        \
    static uintptr_t stand_in_##name(WORDS)                                                        \
    {                                                                                              \
        body(real_##name, __VA_ARGS__);                                                            \
    }
OPERATORS(DEFINE)
STRDUPS(DEFINE)
FUNCTIONS(DEFINE)

#define OPERATOR_ROW(name, ...) {#name, ENTRY_OPERATOR, stand_in_##name, &real_##name},
#define STRDUP_ROW(name, ...) {#name, ENTRY_STRDUP, stand_in_##name, &real_##name},
#define ROW(name, ...) {#name, ENTRY_OPTIONAL, stand_in_##name, &real_##name},
const struct entry_point optional_entry_points[] = {
    {"mi_heap_visit_blocks", ENTRY_OPTIONAL, NULL, &real_mi_heap_visit_blocks},
    OPERATORS(OPERATOR_ROW) STRDUPS(STRDUP_ROW) FUNCTIONS(ROW){0}};
