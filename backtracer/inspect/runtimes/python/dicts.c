#include "backtracer/inspect/runtimes/python/dicts.h"

#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    ITEMS_MAX = 1 << 16,
    INDEX_BITS_MAX = 24,
    KEY_SIZE_MAX = 32,
    KEYS_AT_ONCE = 32,
};

/* `values` is 0 unless the keys are shared between the instances of a class. */
static struct python_items items_in(const struct python *python, uint64_t keys, uint64_t values)
{
    const struct python_layout *layout = &python->layout;
    uint64_t index_size;
    bool has_hashes = true;
    if (layout->minor < 11) {
        uint64_t slots = python_word(python, keys, layout->keys_size);
        index_size = slots << ((slots > UINT8_MAX) + (slots > UINT16_MAX));
    } else {
        uint64_t bits = python_field(python, keys, layout->keys_size, 1);
        index_size = UINT64_C(1) << MIN(bits, (uint64_t)INDEX_BITS_MAX);
        has_hashes = python_field(python, keys, layout->keys_kind, 1) == 0;
    }
    uint64_t count = python_word(python, keys, layout->keys_count);
    if (index_size >= 1 << INDEX_BITS_MAX || count > ITEMS_MAX)
        return (struct python_items){0};
    uint64_t first = keys + layout->keys_indices + index_size + (has_hashes ? WORD : 0);
    uint64_t stride = has_hashes ? 3 * WORD : 2 * WORD;
    if (values)
        return (struct python_items){first, values + layout->values_items, stride, WORD, count};
    return (struct python_items){first, first + WORD, stride, stride, count};
}

struct python_items python_items_of(const struct python *python, uint64_t dict)
{
    if (!python_is(python, dict, PYTHON_DICT))
        return (struct python_items){0};
    return items_in(python, python_word(python, dict, python->layout.dict_keys),
                    python_word(python, dict, python->layout.dict_values));
}

uint64_t python_item_key(const struct python *python, struct python_items items, uint64_t index)
{
    return python_word(python, items.keys + index * items.key_stride, 0);
}

uint64_t python_item_value(const struct python *python, struct python_items items, uint64_t index)
{
    return python_word(python, items.values + index * items.value_stride, 0);
}

static bool is_named(const struct python *python, uint64_t key, const char *name)
{
    char text[KEY_SIZE_MAX];
    size_t length = strlen(name);
    return python_is(python, key, PYTHON_STRING) && length <= sizeof text &&
           python_word(python, key, python->layout.object_size) == length &&
           page_cache_read(python->memory, key + python->layout.ascii_data, text, length) &&
           memcmp(text, name, length) == 0;
}

static struct python_items reversed(struct python_items items)
{
    return (struct python_items){items.keys + (items.count - 1) * items.key_stride,
                                 items.values + (items.count - 1) * items.value_stride,
                                 -items.key_stride, -items.value_stride, items.count};
}

static uint64_t find(struct python *python, struct python_items items, const char *name)
{
    for (uint64_t first = 0; first < items.count; first += KEYS_AT_ONCE) {
        uint64_t keys[KEYS_AT_ONCE];
        size_t count = MIN(items.count - first, (uint64_t)KEYS_AT_ONCE);
        if (!python_spend(python, count))
            break;
        for (size_t i = 0; i < count; i++)
            keys[i] = python_item_key(python, items, first + i);
        page_cache_prefetch(python->memory, keys, count);
        for (size_t i = 0; i < count; i++)
            if (is_named(python, keys[i], name))
                return python_item_value(python, items, first + i);
    }
    return 0;
}

uint64_t python_global(struct python *python, uint64_t interpreter, const char *module,
                       const char *name)
{
    uint64_t modules = python_word(python, interpreter, python->layout.interpreter_modules);
    uint64_t found = find(python, python_items_of(python, modules), module);
    if (!python_is(python, found, PYTHON_MODULE))
        return 0;
    uint64_t globals = python_word(python, found, python->layout.module_dict);
    /* Each key may cost a page, and those that we want are defined late in their modules. */
    return find(python, reversed(python_items_of(python, globals)), name);
}

/* From 3.11 an instance has only an array of values, until something asks for its dictionary. */
static struct python_items attributes_of(const struct python *python, uint64_t object)
{
    const struct python_layout *layout = &python->layout;
    uint64_t type = python_word(python, object, layout->object_type);
    uint64_t flags = python_word(python, type, layout->type_flags);
    if (!(flags & layout->managed_dict_flag)) {
        int64_t offset = (int64_t)python_word(python, type, layout->type_dict_offset);
        return python_items_of(python, offset > 0 ? python_word(python, object, offset) : 0);
    }

    uint64_t dict = python_word(python, object, layout->managed_dict);
    uint64_t values = 0;
    if (layout->minor == 11) {
        values = python_word(python, object, layout->managed_dict - WORD);
    } else if (layout->minor == 12) {
        values = dict & 1 ? dict + 1 : 0;
    } else if (flags & layout->inline_values_flag) {
        values = object + python_word(python, type, layout->type_size);
        values = python_field(python, values, layout->values_valid, 1) ? values : 0;
    }
    return values ? items_in(python, python_word(python, type, layout->type_keys), values)
                  : python_items_of(python, dict);
}

uint64_t python_attribute(struct python *python, uint64_t object, const char *name)
{
    return find(python, attributes_of(python, object), name);
}
