#include "backtracer/report/fingerprint_marks.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/report/fingerprint_name.h"

#define FNV_PRIME UINT64_C(0x100000001b3)

uint64_t fnv_add_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * FNV_PRIME;
    return hash * FNV_PRIME;
}

uint64_t fnv_add_number(uint64_t hash, uint64_t number)
{
    for (size_t i = 0; i < sizeof number; i++, number >>= 8)
        hash = (hash ^ (number & 0xff)) * FNV_PRIME;
    return hash;
}

const char *marks_name_of(const struct frame *frame)
{
    const struct source_call *call = frame_call(frame);
    /* A guess may stand for many functions, and for others in the next build. */
    if (call->is_name_guessed || !call->function)
        return NULL;
    /* Which of several folded functions gives the code its name is the linker's choice. */
    const char *name = call->function;
    const struct name_list *sharers = &frame->site->sharers;
    for (size_t i = 0; !frame->inlined && i < sharers->count; i++) {
        if (strcmp(sharers->names[i], name) < 0)
            name = sharers->names[i];
    }
    return name;
}

static struct mark mark_of(const struct frame *frame)
{
    const struct site *site = frame->site;
    const struct source_call *call = frame_call(frame);
    /* Every file has its "<module>" or "{main}". Its folder depends on where it is deployed. */
    if (site->script) {
        const char *file = call->file ? basename(call->file) : NULL;
        return (struct mark){fnv_add_text(fnv_add_text(FNV_OFFSET, call->function), file), true};
    }
    const char *name = marks_name_of(frame);
    AUTO_FREE char *function = name ? fingerprint_name(call, name) : NULL;
    const char *image = site->image->build_id ? site->image->build_id : basename(site->image->path);
    uint64_t hash = function ? fnv_add_text(FNV_OFFSET, function)
                             : fnv_add_number(fnv_add_text(FNV_OFFSET, image), site->offset);
    return (struct mark){hash, function};
}

void marks_add(struct marks *marks, const struct frame *frame)
{
    struct mark mark = mark_of(frame);
    size_t i = 0;
    while (i < marks->count && marks->at[i].hash != mark.hash)
        i++;
    if (i == COUNT_OF(marks->at))
        return;
    if (i == marks->count)
        marks->at[marks->count++] = mark;
    marks->at[i].count++;
}

static int compare_marks(const void *left, const void *right)
{
    return COMPARE(((const struct mark *)left)->hash, ((const struct mark *)right)->hash);
}

void marks_sort(struct marks *marks)
{
    qsort(marks->at, marks->count, sizeof *marks->at, compare_marks);
}

/* A stack runs out anywhere in the cycle, or in something that it calls. The cycle is the bug. */
bool marks_keep_cycle(struct marks *marks)
{
    size_t kept = 0;
    for (size_t i = 0; i < marks->count; i++) {
        if (marks->at[i].count > 1)
            marks->at[kept++] = marks->at[i];
    }
    if (!kept)
        return false;
    marks->count = kept;
    marks_sort(marks);
    return true;
}

bool marks_are_equal(const struct marks *one, const struct marks *other)
{
    bool are_equal = one->count == other->count;
    for (size_t i = 0; are_equal && i < one->count; i++)
        are_equal = one->at[i].hash == other->at[i].hash;
    return are_equal;
}
