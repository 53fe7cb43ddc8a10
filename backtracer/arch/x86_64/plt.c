#include "backtracer/arch/plt.h"

#include <stdbool.h>
#include <string.h>

enum {
    SHORT_STUB_SIZE = 8,
    STUB_SIZE = 16,
    RETPOLINE_STUB_SIZE = 32,
    PUSH = 0x68,
};

struct cursor {
    const struct plt_section *section;
    size_t at;
};

/* Moves past the instruction if it has this opcode. With `operand`, four more bytes follow. */
static bool take(struct cursor *code, const char *opcode, int32_t *operand)
{
    size_t length = strlen(opcode);
    size_t end = code->at + length + (operand ? sizeof *operand : 0);
    if (end > code->section->size || memcmp(code->section->bytes + code->at, opcode, length) != 0)
        return false;
    if (operand)
        memcpy(operand, code->section->bytes + code->at + length, sizeof *operand);
    code->at = end;
    return true;
}

/* `*size` gets the room that a stub of this form takes. */
static struct plt_stub read_stub(const struct plt_section *section, size_t start, size_t *size)
{
    struct cursor code = {section, start};
    struct plt_stub stub = {.start = section->address + start};
    int32_t operand;
    *size = STUB_SIZE;
    bool is_marked = take(&code, "\xf3\x0f\x1e\xfa", NULL); /* endbr64 */
    if (is_marked && take(&code, "\x68", &operand))         /* push, in the lazy half of a stub */
        return (struct plt_stub){PLT_BY_INDEX, (uint32_t)operand, stub.start};

    take(&code, "\x41\xbb", &operand); /* mold's mov $index, %r11d */
    bool jumps = take(&code, "\xff\x25", &operand) || take(&code, "\xf2\xff\x25", &operand);
    if (!jumps && !take(&code, "\x4c\x8b\x1d", &operand)) /* a retpoline loads %r11 */
        return stub;
    stub.kind = PLT_BY_SLOT;
    stub.key = section->address + code.at + (uint64_t)(int64_t)operand;
    if (!jumps && take(&code, "\xe8", &operand))
        *size = RETPOLINE_STUB_SIZE;
    else if (jumps && code.at - start < SHORT_STUB_SIZE && code.at < section->size &&
             section->bytes[code.at] != PUSH)
        *size = SHORT_STUB_SIZE;
    return stub;
}

/* The earliest start is tried first, since the middle of a stub could pass for another. */
struct plt_stub plt_stub_at(const struct plt_section *section, size_t offset)
{
    size_t aligned = offset - offset % STUB_SIZE;
    const size_t starts[] = {aligned - STUB_SIZE, aligned, aligned + SHORT_STUB_SIZE};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        if (starts[i] > offset)
            continue;
        size_t size;
        struct plt_stub stub = read_stub(section, starts[i], &size);
        if (stub.kind != PLT_NO_STUB && offset - starts[i] < size)
            return stub;
    }
    return (struct plt_stub){0};
}
