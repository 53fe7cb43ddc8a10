#include "backtracer/inspect/runtimes/hotspot/methods.h"

#include "backtracer/inspect/scripts/reading.h"

enum {
    HAS_LINES = 1 << 0,
    HIDDEN_IN_METHOD = 1 << 3,
    HIDDEN_IN_BODY = 1 << 12, /* from version 21 */
    LONG_LINE_ENTRY = 0xff,
    LINE_ENTRIES_MAX = 1 << 16,
};

void java_add_utf16(struct buffer *text, const uint16_t *units, size_t count)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    for (size_t i = 0; i < count; i++) {
        uint32_t point = units[i];
        if (point >> 10 == 0x36 && i + 1 < count && units[i + 1] >> 10 == 0x37)
            point = 0x10000 + ((point & 0x3ff) << 10) + (units[++i] & 0x3ffU);
        else if (!point || point >> 11 == 0x1b)
            point = 0xfffd;
        size_t extra = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
        uint8_t bytes[4] = {(uint8_t)(leads[extra] | point >> (6 * extra))};
        for (size_t at = 1; at <= extra; at++)
            bytes[at] = (uint8_t)(0x80 | (point >> (6 * (extra - at)) & 0x3f));
        buffer_append(text, bytes, extra + 1);
    }
}

/* Symbols are in modified UTF-8, which encodes each half of a surrogate pair. */
bool java_add_symbol(struct buffer *text, const struct hotspot_vm *vm, uint64_t symbol)
{
    uint8_t bytes[SCRIPT_TEXT_MAX];
    uint16_t units[SCRIPT_TEXT_MAX];
    size_t length = hotspot_field(vm, symbol, VM_SYMBOL_LENGTH, 2), count = 0;
    length = MIN(length, sizeof bytes);
    if (!length || !page_cache_read(vm->memory, symbol + vm->facts[VM_SYMBOL_TEXT], bytes, length))
        return false;
    for (size_t at = 0; at < length;) {
        unsigned lead = bytes[at++];
        if (lead < ' ' || lead >> 6 == 2 || lead >= 0xf0)
            return false;
        unsigned extra = lead < 0x80 ? 0 : lead < 0xe0 ? 1 : 2;
        unsigned unit = extra ? lead & (0x3fU >> extra) : lead;
        for (; extra && at < length; extra--)
            unit = unit << 6 | (bytes[at++] & 0x3fU);
        if (!extra)
            units[count++] = (uint16_t)unit;
    }
    java_add_utf16(text, units, count);
    return count;
}

bool java_add_constant(struct buffer *text, const struct hotspot_vm *vm, uint64_t pool,
                       uint64_t index)
{
    return index && index < hotspot_field(vm, pool, VM_POOL_LENGTH, 4) &&
           java_add_symbol(text, vm,
                           hotspot_number(vm, pool + vm->facts[VM_POOL_SIZE] + 8 * index, 8));
}

const struct java_method *java_method_at(struct java_methods *methods, uint64_t address)
{
    const struct hotspot_vm *vm = methods->vm;
    struct java_method *method = address ? address_table_get(&methods->known, address) : NULL;
    if (method || !address)
        return method;
    uint64_t body = hotspot_pointer(vm, address, VM_METHOD_BODY);
    uint64_t pool = hotspot_pointer(vm, body, VM_BODY_POOL);
    uint64_t holder = hotspot_pointer(vm, pool, VM_POOL_CLASS);
    AUTO_BUFFER struct buffer name = {0}, file = {0};
    if (!java_add_symbol(&name, vm, hotspot_pointer(vm, holder, VM_CLASS_NAME)))
        return NULL;
    for (size_t i = 0; i < name.length; i++) {
        if (name.bytes[i] == '/')
            name.bytes[i] = '.';
    }
    buffer_add(&name, ".");
    if (!java_add_constant(&name, vm, pool, hotspot_field(vm, body, VM_BODY_NAME, 2)))
        return NULL;
    java_add_constant(&file, vm, pool,
                      hotspot_field(vm, vm->version >= 17 ? pool : holder, VM_SOURCE_FILE, 2));

    uint64_t flags = hotspot_field(vm, body, VM_BODY_FLAGS, 2);
    uint64_t size = hotspot_field(vm, body, VM_BODY_CODE_SIZE, 2);
    method = arena_alloc(methods->arena, sizeof *method);
    *method = (struct java_method){
        arena_string(methods->arena, name.bytes), arena_string(methods->arena, file.bytes),
        flags & HAS_LINES ? body + vm->facts[VM_BODY_SIZE] + size : 0, (uint32_t)size,
        vm->version >= 21 ? flags & HIDDEN_IN_BODY
                          : hotspot_field(vm, address, VM_METHOD_FLAGS, 2) & HIDDEN_IN_METHOD};
    address_table_put(&methods->known, address, method);
    return method;
}

static uint32_t next_difference(const struct hotspot_vm *vm, uint64_t *cursor)
{
    uint32_t folded = hotspot_packed(vm, cursor);
    return (folded >> 1) ^ -(folded & 1);
}

/* The entries are in no order. Ties are broken as the VM does. */
uint32_t java_method_line(const struct hotspot_vm *vm, const struct java_method *method,
                          uint32_t bytecode)
{
    uint64_t cursor = method->lines;
    uint32_t start = 0, line = 0, best_start = 0, best_line = 0;
    for (int i = 0; cursor && bytecode < method->code_size && i < LINE_ENTRIES_MAX; i++) {
        uint32_t entry = (uint32_t)hotspot_number(vm, cursor++, 1);
        if (!entry)
            return best_line;
        start += entry == LONG_LINE_ENTRY ? next_difference(vm, &cursor) : entry >> 3;
        line += entry == LONG_LINE_ENTRY ? next_difference(vm, &cursor) : entry & 7;
        if (start == bytecode)
            return line;
        if (start < bytecode && start >= best_start) {
            best_start = start;
            best_line = line;
        }
    }
    return 0;
}
