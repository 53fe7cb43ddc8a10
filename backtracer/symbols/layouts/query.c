#include "backtracer/symbols/layouts/query.h"

enum {
    CLASS_SIZE_MIN = sizeof(uint32_t) + 1
};

void layout_query_deinit(struct layout_query *query)
{
    for (size_t i = 0; i < query->image_count; i++)
        free(query->images[i].granules.offsets);
    arena_deinit(&query->arena);
}

static void write_number(struct buffer *bytes, uint64_t number, size_t size)
{
    buffer_append(bytes, &number, size);
}

static void write_string(struct buffer *bytes, const char *text)
{
    buffer_add(bytes, text ? text : "");
    buffer_append(bytes, "", 1);
}

void layout_query_write(const struct layout_query *query, struct buffer *bytes)
{
    write_number(bytes, query->image_count, sizeof(uint32_t));
    for (size_t i = 0; i < query->image_count; i++) {
        const struct layout_query_image *image = &query->images[i];
        write_string(bytes, image->described.build_id);
        write_number(bytes, image->interest, 1);
        write_number(bytes, image->wants_thread_locals, 1);
        write_number(bytes, image->granules.count, sizeof(uint32_t));
        for (size_t j = 0; j < image->granules.count; j++)
            write_number(bytes, image->granules.offsets[j], sizeof(uint64_t));
    }
    write_number(bytes, query->class_count, sizeof(uint32_t));
    for (size_t i = 0; i < query->class_count; i++) {
        write_string(bytes, query->classes[i].name);
        write_number(bytes, query->classes[i].image, sizeof(uint32_t));
    }
}

static void read_image(struct layout_query_image *image, struct reader *bytes, struct arena *arena)
{
    const char *id = reader_string(bytes);
    bool is_sound = *id && strlen(id) < BUILD_ID_TEXT_SIZE && !id[strspn(id, "0123456789abcdef")];
    image->described = (struct report_image){
        .path = "", .build_id = is_sound ? arena_string(arena, id) : NULL, .fd = -1};
    image->described.is_foreign = true;
    uint64_t interest = reader_number(bytes, 1);
    image->interest = (enum layout_interest)MIN(interest, INTEREST_MAJOR);
    image->wants_thread_locals = reader_number(bytes, 1);
    uint64_t count = reader_number(bytes, sizeof(uint32_t));
    for (struct reader list = reader_take(bytes, count * sizeof(uint64_t)); list.left;)
        offset_list_add(&image->granules, reader_number(&list, sizeof(uint64_t)));
}

bool layout_query_read(struct layout_query *query, struct reader bytes)
{
    uint64_t count = reader_number(&bytes, sizeof(uint32_t));
    if (count > LAYOUT_QUERY_IMAGES_MAX)
        return false;
    query->images = arena_alloc(&query->arena, count * sizeof *query->images);
    while (query->image_count < count)
        read_image(&query->images[query->image_count++], &bytes, &query->arena);

    count = reader_number(&bytes, sizeof(uint32_t));
    if (count > bytes.left / CLASS_SIZE_MIN)
        return false;
    query->classes = arena_alloc(&query->arena, count * sizeof *query->classes);
    while (query->class_count < count) {
        struct layout_query_class *class = &query->classes[query->class_count++];
        class->name = arena_string(&query->arena, reader_string(&bytes));
        class->image = (uint32_t)reader_number(&bytes, sizeof(uint32_t));
        if (class->image >= query->image_count)
            return false;
    }
    return !bytes.failed;
}
