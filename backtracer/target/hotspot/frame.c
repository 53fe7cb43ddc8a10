#include "backtracer/target/hotspot/frame.h"

#include <string.h>

#include "backtracer/arch/arch.h"

enum {
    /* Bytes below the frame pointer. The VM's tables have only some of these. */
    SENDER_SP_SLOT = 8,
    METHOD_SLOT = 24,
    BYTECODE_SLOT = 64,
    INTERPRETED_FRAME_MIN = 72,
    CALL_WRAPPER_SLOT = 48,

    BYTECODE_REGISTER = 13,
    ROUTINE_FRAME_MAX = 256,

    PUSH_RBP = 0x55,
    POP_RBP = 0x5d,
    RET = 0xc3,
    LEAVE = 0xc9,
    JMP = 0xe9,
    CODE_BEFORE = 8,
    CODE_AFTER = 32,
};

static uint64_t word_at(const struct hotspot_vm *vm, uint64_t address)
{
    return hotspot_number(vm, address, sizeof(uint64_t));
}

static struct java_frame frame_at(const struct hotspot_vm *vm, uint64_t pc, uint64_t sp,
                                  uint64_t fp)
{
    return (struct java_frame){pc, sp, fp, .blob = hotspot_blob_at(vm, pc)};
}

static uint64_t known(const struct registers *registers, int number)
{
    return registers_has(registers, (uint64_t)number) ? registers->values[number] : 0;
}

struct java_frame hotspot_frame_from(const struct hotspot_vm *vm, const struct registers *registers,
                                     enum site_kind kind)
{
    struct java_frame frame = frame_at(vm, known(registers, arch.pc), known(registers, arch.sp),
                                       known(registers, arch.fp));
    frame.is_running = kind == SITE_PC;
    frame.is_unsaved = true;
    frame.live_bytecode = known(registers, BYTECODE_REGISTER);
    return frame;
}

struct java_frame hotspot_frame_anchored(const struct hotspot_vm *vm, uint64_t anchor)
{
    uint64_t sp = hotspot_pointer(vm, anchor, VM_ANCHOR_SP);
    uint64_t pc = hotspot_pointer(vm, anchor, VM_ANCHOR_PC);
    if (!sp)
        return (struct java_frame){0};
    return frame_at(vm, pc ? pc : word_at(vm, sp - 8), sp,
                    hotspot_pointer(vm, anchor, VM_ANCHOR_FP));
}

uint64_t hotspot_outer_anchor(const struct hotspot_vm *vm, const struct java_frame *entry)
{
    return word_at(vm, entry->fp - CALL_WRAPPER_SLOT) + vm->facts[VM_WRAPPER_ANCHOR];
}

struct java_place hotspot_interpreted_place(const struct hotspot_vm *vm,
                                            const struct java_frame *frame)
{
    if (frame->fp % 8 || less_or_zero(frame->fp, frame->sp) < INTERPRETED_FRAME_MIN)
        return (struct java_place){0};
    uint64_t method = word_at(vm, frame->fp - METHOD_SLOT);
    uint64_t body = hotspot_pointer(vm, method, VM_METHOD_BODY);
    uint64_t code = body + vm->facts[VM_BODY_SIZE];
    uint64_t size = hotspot_field(vm, body, VM_BODY_CODE_SIZE, 2);
    uint64_t saved = word_at(vm, frame->fp - BYTECODE_SLOT);
    bool is_native = !size && (!saved || saved == code);
    if (!hotspot_pointer(vm, body, VM_BODY_POOL) || (!is_native && saved - code >= size))
        return (struct java_place){0};
    if (!frame->is_unsaved)
        return (struct java_place){method, (uint32_t)(saved - code), !is_native};

    /* On the way in or out of a method, rbp is some caller's. The two registers then disagree. */
    bool agree = frame->live_bytecode - code < size;
    if (frame->is_running && (!agree || hotspot_number(vm, frame->pc - 1, 1) == LEAVE))
        return (struct java_place){0};
    return (struct java_place){method, (uint32_t)(frame->live_bytecode - code), agree};
}

static bool starts(const uint8_t *code, const char *bytes)
{
    return !memcmp(code, bytes, strlen(bytes));
}

/* Between `pop rbp` and `ret`, a method polls for a safepoint. */
static bool is_returning(const uint8_t *code)
{
    static const struct {
        const char *start;
        size_t length;
    } poll[] = {
        {"\x49\x3b\xa7", 7}, /* cmp rsp, [r15 + disp32] */
        {"\x49\x3b\x67", 4}, /* cmp rsp, [r15 + disp8] */
        {"\x0f\x87", 6},     /* ja */
        {"\x4d\x8b\x97", 7}, /* mov r10, [r15 + disp32] */
        {"\x41\x85\x02", 3}, /* test [r10], eax */
    };
    for (size_t i = 0; i < COUNT_OF(poll); i++)
        code += starts(code, poll[i].start) ? poll[i].length : 0;
    return *code == RET;
}

/* The frame may be gone: an exception is being passed on, or that poll has found a safepoint. */
static bool may_be_leaving(const uint8_t *code)
{
    static const char save_pc[] = "\x4d\x89\x97"; /* mov [r15 + disp32], r10 */
    if (*code == JMP)
        return code[-1] == POP_RBP || starts(code - 7, save_pc);
    code += starts(code, "\x49\xba") ? 10 : starts(code, "\x4c\x8d\x15") ? 7 : 0; /* r10 = pc */
    return starts(code, save_pc) && code[7] == JMP;
}

/* How much of its frame a running method has on the stack, or 0 if that is not certain. */
static uint64_t running_size(const struct hotspot_vm *vm, const struct java_frame *frame)
{
    uint8_t bytes[CODE_BEFORE + CODE_AFTER];
    const uint8_t *code = bytes + CODE_BEFORE;
    if (!page_cache_read(vm->memory, frame->pc - CODE_BEFORE, bytes, sizeof bytes))
        return 0;
    bool is_in_body = hotspot_is_in_body(vm, &frame->blob, frame->pc);
    bool probes_stack = starts(code, "\x89\x84\x24") && code[6] == 0xff;
    bool lowers_sp = starts(code, "\x48\x83\xec") || starts(code, "\x48\x81\xec");
    if (*code == POP_RBP || (code[-1] == PUSH_RBP && (lowers_sp || starts(code, "\x48\x8b\xec"))))
        return 16;
    if (probes_stack || *code == PUSH_RBP || is_returning(code))
        return 8;
    return is_in_body && !may_be_leaving(code) ? frame->blob.frame_size : 0;
}

static struct java_frame caller_by_size(const struct hotspot_vm *vm, const struct java_frame *frame,
                                        uint64_t size)
{
    uint64_t sp = frame->sp + size;
    if (!size)
        return (struct java_frame){0};
    return frame_at(vm, word_at(vm, sp - 8), sp, size > 8 ? word_at(vm, sp - 16) : frame->fp);
}

static struct java_frame caller_by_fp(const struct hotspot_vm *vm, uint64_t fp, uint64_t sp)
{
    return frame_at(vm, word_at(vm, fp + 8), sp, word_at(vm, fp));
}

static struct java_frame find_caller(const struct hotspot_vm *vm, const struct java_frame *frame)
{
    switch (frame->blob.kind) {
    case BLOB_INTERPRETER:
        if (!hotspot_interpreted_place(vm, frame).method)
            break;
        return caller_by_fp(vm, frame->fp, word_at(vm, frame->fp - SENDER_SP_SLOT));
    case BLOB_COMPILED:
        return caller_by_size(vm, frame,
                              frame->is_running ? running_size(vm, frame) : frame->blob.frame_size);
    case BLOB_DISPATCH:
        return caller_by_size(vm, frame, 8);
    case BLOB_ROUTINES:
        /* Before its `enter`, rbp may still be that of an interpreted frame further out. */
        if (frame->fp - frame->sp > ROUTINE_FRAME_MAX ||
            hotspot_interpreted_place(vm, &(struct java_frame){.sp = frame->sp, frame->fp}).method)
            break;
        return caller_by_fp(vm, frame->fp, frame->fp + 16);
    case BLOB_NATIVE_WRAPPER:
    case BLOB_STUB:
        /* They all start with `enter`, and a running one is whole if rbp is where that put it. */
        if (frame->is_running && frame->fp + 16 != frame->sp + frame->blob.frame_size)
            break;
        return caller_by_size(vm, frame, frame->blob.frame_size);
    case BLOB_NONE:
        break;
    }
    return (struct java_frame){0};
}

static bool can_have_called(const struct hotspot_vm *vm, const struct java_frame *caller,
                            const struct java_frame *callee)
{
    /* These may be called as leaves, of which the compilers keep no record. */
    bool is_leaf = callee->blob.kind == BLOB_ROUTINES || callee->blob.kind == BLOB_STUB;
    /* The interpreter calls routines from entries that have no frame, where rbp is a caller's. */
    if (caller->sp <= callee->sp ||
        (callee->blob.kind == BLOB_ROUTINES && caller->blob.kind != BLOB_COMPILED))
        return false;
    if (caller->pc == vm->call_stub_return)
        return caller->fp > caller->sp;
    switch (caller->blob.kind) {
    case BLOB_INTERPRETER:
        return hotspot_interpreted_place(vm, caller).method;
    case BLOB_COMPILED:
        return hotspot_scope_at(vm, &caller->blob, caller->pc, caller->sp) ||
               (is_leaf && arch.follows_call(vm->memory, caller->pc));
    case BLOB_NATIVE_WRAPPER:
        return !callee->is_running; /* the one that enters a virtual thread */
    default:
        return false;
    }
}

bool hotspot_frame_step(const struct hotspot_vm *vm, struct java_frame *frame)
{
    bool is_entry = frame->pc == vm->call_stub_return;
    struct java_frame caller =
        is_entry ? caller_by_fp(vm, frame->fp, frame->fp + 16) : find_caller(vm, frame);
    if (is_entry ? frame->fp <= frame->sp || !arch.follows_call(vm->memory, caller.pc)
                 : !can_have_called(vm, &caller, frame))
        return false;
    *frame = caller;
    return true;
}
