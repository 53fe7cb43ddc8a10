#include "backtracer/report/json/heap_fields.h"

void *describe_object(const struct document *document, struct fields *outer, const char *key,
                      void *value, size_t size, describer *describe)
{
    struct fields fields;
    if (!fields_open(&fields, outer, key, value))
        return value;
    if (!value && fields_are_read(outer))
        value = arena_alloc(outer->arena, size);
    if (value)
        describe(document, &fields, value);
    fields_close(&fields);
    return value;
}

void *describe_list(const struct document *document, struct fields *outer, const char *key,
                    void *value, size_t *count, size_t most, size_t size, describer *describe)
{
    struct fields list, fields;
    if (!fields_open_list(&list, outer, key, value))
        return value;
    if (fields_are_read(&list)) {
        *count = MIN(json_length(list.stored), most);
        value = arena_alloc(outer->arena, *count * size);
    }
    for (size_t i = 0; i < *count; i++) {
        if (fields_open_element(&fields, &list, json_element(list.stored, i))) {
            describe(document, &fields, (char *)value + i * size);
            fields_close(&fields);
        }
    }
    for (size_t i = *count; list.writer && i < json_length(list.stored); i++)
        json_put_tree(list.writer, NULL, json_element(list.stored, i));
    fields_close_list(&list);
    return value;
}

void describe_allocation_stack(const struct document *document, struct fields *outer,
                               const char *key, struct stack **stack)
{
    if (fields_are_read(outer) && json_member(outer->stored, key, JSON_IS_ARRAY))
        *stack = report_add_allocation_stack(document->report);
    if (*stack)
        describe_stack(document, outer, key, *stack, OPTION_UNLIMITED);
}
