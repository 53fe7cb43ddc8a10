#include "backtracer/symbols/layouts/layouts.h"

#include "backtracer/base/alloc.h"

enum {
    MEMBER_SIZE_MIN = 2 * sizeof(uint32_t) + 1 /* in the stream */
};

void layouts_deinit(struct layouts *layouts)
{
    free(layouts->all);
    free(layouts->subjects);
    arena_deinit(&layouts->arena);
}

static void write_name(struct buffer *stream, const char *name)
{
    buffer_append(stream, name ? name : "", name ? strnlen(name, LAYOUT_NAME_MAX) : 0);
    buffer_append(stream, "", 1);
}

void layouts_write_layout(struct buffer *stream, const struct layout *layout)
{
    buffer_append(stream, &(uint8_t){LAYOUT_RECORD_LAYOUT}, 1);
    buffer_append(stream, &layout->is, sizeof layout->is);
    write_name(stream, layout->name);
    for (size_t i = 0; i < layout->is.member_count; i++) {
        buffer_append(stream, &layout->members[i].offset, sizeof(uint32_t));
        buffer_append(stream, &layout->members[i].layout, sizeof(uint32_t));
        write_name(stream, layout->members[i].name);
    }
    for (size_t i = 0; i < layout->is.extension_count; i++)
        buffer_append(stream, &layout->extensions[i], sizeof *layout->extensions);
}

void layouts_write_subject(struct buffer *stream, struct layout_subject subject)
{
    buffer_append(stream, &(uint8_t){subject.kind}, 1);
    buffer_append(stream, &subject.image, sizeof subject.image);
    buffer_append(stream, &subject.layout, sizeof subject.layout);
    buffer_append(stream, &subject.place, sizeof subject.place);
    write_name(stream, subject.name);
}

struct reading {
    struct layouts *layouts;
    struct reader stream;
    uint64_t base;    /* the numbers of this stream follow those of earlier ones */
    uint64_t highest; /* that anything has referred to */
};

static uint32_t read_number(struct reading *reading)
{
    return (uint32_t)reader_number(&reading->stream, sizeof(uint32_t));
}

static uint32_t read_reference(struct reading *reading)
{
    uint64_t number = read_number(reading);
    number += number ? reading->base : 0;
    reading->highest = MAX(reading->highest, number);
    return (uint32_t)number;
}

static const char *read_name(struct reading *reading)
{
    const char *name = reader_string(&reading->stream);
    return *name ? arena_substring(&reading->layouts->arena, name, LAYOUT_NAME_MAX) : "";
}

static void add_layout(struct layouts *layouts, struct layout layout)
{
    layouts->all = alloc_grow(layouts->all, &layouts->capacity, layouts->count + 1, sizeof layout);
    layouts->all[layouts->count++] = layout;
}

static void read_layout(struct reading *reading)
{
    struct arena *arena = &reading->layouts->arena;
    struct layout layout;
    struct layout_facts *is = &layout.is;
    is->kind = read_number(reading);
    is->flags = read_number(reading);
    is->size = read_number(reading);
    is->target = read_reference(reading);
    is->array = read_reference(reading);
    is->link = read_reference(reading);
    is->member_count = read_number(reading);
    is->extension_count = read_number(reading);
    layout.name = read_name(reading);
    if (is->kind > LAYOUT_ARRAY || reading->layouts->count - reading->base > LAYOUTS_MAX ||
        is->member_count > reading->stream.left / MEMBER_SIZE_MIN ||
        is->extension_count > reading->stream.left / sizeof *layout.extensions) {
        reader_fail(&reading->stream);
        return;
    }
    layout.members = arena_alloc(arena, is->member_count * sizeof *layout.members);
    for (size_t i = 0; i < is->member_count; i++) {
        layout.members[i].offset = read_number(reading);
        layout.members[i].layout = read_reference(reading);
        layout.members[i].name = read_name(reading);
    }
    layout.extensions = arena_alloc(arena, is->extension_count * sizeof *layout.extensions);
    for (size_t i = 0; i < is->extension_count; i++) {
        layout.extensions[i].size = read_number(reading);
        layout.extensions[i].is_flexible = read_number(reading);
    }
    add_layout(reading->layouts, layout);
}

static void read_subject(struct reading *reading, enum layout_record kind)
{
    struct layouts *layouts = reading->layouts;
    struct layout_subject subject = {kind, read_number(reading)};
    subject.layout = read_reference(reading);
    subject.place = reader_number(&reading->stream, sizeof subject.place);
    subject.name = read_name(reading);
    layouts->subjects = alloc_grow(layouts->subjects, &layouts->subject_capacity,
                                   layouts->subject_count + 1, sizeof subject);
    layouts->subjects[layouts->subject_count++] = subject;
}

bool layouts_read(struct layouts *layouts, struct reader stream)
{
    if (!layouts->count)
        add_layout(layouts, (struct layout){.name = ""});
    size_t count = layouts->count, subject_count = layouts->subject_count;
    struct reading reading = {layouts, stream, count - 1};
    uint64_t kind;
    while ((kind = reader_number(&reading.stream, 1)) && kind < LAYOUT_RECORD_END) {
        if (kind == LAYOUT_RECORD_LAYOUT)
            read_layout(&reading);
        else
            read_subject(&reading, (enum layout_record)kind);
    }
    if (kind == LAYOUT_RECORD_END && reading.highest < layouts->count)
        return true;
    layouts->count = count;
    layouts->subject_count = subject_count;
    return false;
}

const struct layout_member *layouts_member_at(const struct layouts *layouts,
                                              const struct layout *record, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = record->is.member_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (record->members[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    const struct layout_member *member = &record->members[low - 1];
    const struct layout_facts *is = &layouts->all[member->layout].is;
    if (offset < member->offset)
        return NULL;
    if ((is->kind == LAYOUT_ARRAY && !is->size) || (is->flags & LAYOUT_IS_FLEXIBLE))
        return member;
    return offset < (is->size ? (uint64_t)member->offset + is->size : record->is.size) ? member
                                                                                       : NULL;
}

bool layouts_starts_with(const struct layouts *layouts, uint32_t whole, uint32_t part)
{
    for (int depth = 0; whole && depth < LAYOUT_NESTING_MAX; depth++) {
        if (whole == part)
            return true;
        const struct layout *layout = &layouts->all[whole];
        const struct layout_member *first = layouts_member_at(layouts, layout, 0);
        whole = layout->is.kind == LAYOUT_ARRAY ? layout->is.target : first ? first->layout : 0;
    }
    return false;
}
