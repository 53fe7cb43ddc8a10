/* The text is the version and then a list of numbers, in hexadecimal and with commas between. */
#include "backtracer/symbols/expression/lead_up.h"

#include <inttypes.h>
#include <stdio.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/buffer.h"
#include "backtracer/symbols/dataflow/trace.h"

enum {
    VERSION = 1,
    STEPS_BEFORE_MAX = 16,
    STEPS_AFTER_MAX = 6, /* where a call through a vtable picks its method */
    STEPS_MAX = 1 + STEPS_BEFORE_MAX + 1 + STEPS_AFTER_MAX,
    SMALL_NUMBER_END = 1 << 16,
    SHOWN_VALUE_END = 0x2000, /* no value below it has two bytes of text */
    CALLEE_SIZE_MAX = 128,
    INSTRUCTION_SIZE_MAX = 15,
};

/* One description serves both ways. */
struct numbers {
    struct buffer *written; /* NULL while reading */
    const char *unread;
    bool has_failed;
};

static uint64_t transfer(struct numbers *numbers, uint64_t value, uint64_t most)
{
    if (numbers->written) {
        bool is_negative = (int64_t)value < 0;
        buffer_format(numbers->written, "%s%s%" PRIx64, numbers->written->length ? "," : "",
                      is_negative ? "-" : "", is_negative ? -value : value);
        return value;
    }
    char *end;
    value = strtoull(numbers->unread, &end, 16);
    numbers->has_failed |= end == numbers->unread || value > most;
    numbers->unread = end + (*end == ',');
    return numbers->has_failed ? 0 : value;
}

#define TRANSFER(numbers, variable, most) ((variable) = transfer(numbers, variable, most))

static void transfer_register(struct numbers *numbers, int *reg)
{
    *reg = (int)transfer(numbers, *reg + 1, FLOW_REGISTERS) - 1;
}

static void transfer_move(struct numbers *numbers, struct flow_move *move)
{
    TRANSFER(numbers, move->kind, FLOW_STORE);
    transfer_register(numbers, &move->reg);
    TRANSFER(numbers, move->size, UINT16_MAX);
    TRANSFER(numbers, move->is_signed, true);
    TRANSFER(numbers, move->multiplies, true);
    TRANSFER(numbers, move->sum.offset, UINT64_MAX);
    transfer_register(numbers, &move->sum.base);
    transfer_register(numbers, &move->sum.index);
    if (move->sum.index == FLOW_NO_REGISTER)
        return;
    TRANSFER(numbers, move->sum.scale, UINT64_MAX);
    TRANSFER(numbers, move->sum.index_size, sizeof(uint64_t));
    TRANSFER(numbers, move->sum.is_index_signed, true);
}

static void transfer_flow(struct numbers *numbers, struct flow *flow)
{
    TRANSFER(numbers, flow->size, INSTRUCTION_SIZE_MAX);
    TRANSFER(numbers, flow->control, FLOW_END);
    TRANSFER(numbers, flow->clobbered, UINT64_MAX);
    transfer_register(numbers, &flow->target_register);
    transfer_register(numbers, &flow->divisor);
    TRANSFER(numbers, flow->move_count, FLOW_MOVES_MAX);
    for (size_t i = 0; i < flow->move_count; i++)
        transfer_move(numbers, &flow->moves[i]);
}

struct run {
    uint64_t entry, start, sp;
    bool has_sp, begins_midway;
    char callee[CALLEE_SIZE_MAX];
    struct flow flows[STEPS_MAX];
    size_t count;
};

static void transfer_all(struct numbers *numbers, struct question *question, struct run *run)
{
    numbers->has_failed |= transfer(numbers, VERSION, VERSION) != VERSION;
    numbers->has_failed |= transfer(numbers, arch.elf_machine, UINT16_MAX) != arch.elf_machine;
    TRANSFER(numbers, question->offset, UINT64_MAX);
    TRANSFER(numbers, question->operand, FAULT_ARGUMENT);
    TRANSFER(numbers, question->has_value, true);
    TRANSFER(numbers, question->value, SHOWN_VALUE_END);
    TRANSFER(numbers, question->move, FLOW_MOVES_MAX);
    question->argument = (int)transfer(numbers, question->argument + 1, FLOW_ARGUMENTS) - 1;
    TRANSFER(numbers, question->access, ACCESS_EXECUTE);
    size_t length = transfer(numbers, strlen(run->callee), sizeof run->callee - 1);
    for (size_t i = 0; i < length; i++)
        run->callee[i] = (char)transfer(numbers, (uint8_t)run->callee[i], UINT8_MAX);
    TRANSFER(numbers, question->registers.known, UINT32_MAX);
    for (int reg = 0; reg < FLOW_TEMPORARY; reg++) {
        if (registers_has(&question->registers, reg))
            TRANSFER(numbers, question->registers.values[reg], SHOWN_VALUE_END);
    }
    TRANSFER(numbers, run->entry, UINT64_MAX);
    TRANSFER(numbers, run->start, INT64_MAX);
    TRANSFER(numbers, run->begins_midway, true);
    TRANSFER(numbers, run->has_sp, true);
    TRANSFER(numbers, run->sp, UINT64_MAX);
    TRANSFER(numbers, run->count, STEPS_MAX);
    for (size_t i = 0; i < run->count; i++)
        transfer_flow(numbers, &run->flows[i]);
}

static bool only_follows(const struct code *code, int step)
{
    const struct step *at = &code->steps[step];
    return at->source_count == 1 && *at->sources == step - 1 &&
           at[-1].address + at[-1].size == at->address && at[-1].control != FLOW_JUMP;
}

static struct flow without_constants(struct flow flow, uint64_t image_end)
{
    for (struct flow_move *move = flow.moves; move < flow.moves + flow.move_count; move++) {
        if (move->sum.offset >= image_end && -move->sum.offset >= SMALL_NUMBER_END &&
            move->sum.offset >= SMALL_NUMBER_END)
            move->sum = (struct flow_sum){FLOW_TEMPORARY, FLOW_NO_REGISTER};
        if (move->sum.scale >= SMALL_NUMBER_END && -move->sum.scale >= SMALL_NUMBER_END)
            move->sum = (struct flow_sum){FLOW_TEMPORARY, FLOW_NO_REGISTER};
    }
    return flow;
}

static uint64_t registers_of_addresses(struct flow flow)
{
    uint64_t registers = 0;
    for (const struct flow_move *move = flow.moves; move < flow.moves + flow.move_count; move++) {
        registers |= move->sum.base < 0 ? 0 : REGISTER_BIT(move->sum.base);
        registers |= move->sum.index < 0 ? 0 : REGISTER_BIT(move->sum.index);
    }
    return registers;
}

/* A made-up instruction tells where the frame pointer has been set to. */
static void add_frame_pointer(struct run *run, const struct code *code, int first)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    CLEANUP(trace_deinit) struct trace trace = {code, &arena};
    struct sum distance = sum_add(trace_register(&trace, first, 0, arch.fp), -1,
                                  trace_register(&trace, first, 0, arch.sp));
    if (!sum_is_constant(&distance))
        return;
    struct flow_sum sum = {arch.sp, FLOW_NO_REGISTER, .offset = (uint64_t)distance.offset};
    run->flows[run->count++] = (struct flow){
        1, FLOW_NEXT, 0, {{FLOW_SET, arch.fp, sum, 8}}, 1, FLOW_NO_REGISTER, FLOW_NO_REGISTER};
    run->start--;
}

const char *lead_up_write(const struct question *question, const struct code *code,
                          uint64_t image_end, struct arena *arena)
{
    int step = code_step_at(code, question->offset), first = step, last = step;
    if (step == NO_STEP)
        return NULL;
    while (step - first < STEPS_BEFORE_MAX && only_follows(code, first))
        first--;
    while (question->operand == FAULT_ADDRESS && last - step < STEPS_AFTER_MAX &&
           last + 1 < code->instruction_count && only_follows(code, last + 1))
        last++;
    const struct step *start = &code->steps[first];
    struct run run = {code->steps[code->entry].address, start->address, start->sp,
                      .has_sp = start->has_sp,
                      .begins_midway = first != code->entry || start->source_count > 1};
    add_frame_pointer(&run, code, first);
    uint64_t used = 0;
    for (int i = first; i < step; i++)
        used |= code->steps[i].written;
    used |= registers_of_addresses(code_flow(code, step));
    for (int i = first; i <= last; i++)
        run.flows[run.count++] = without_constants(code_flow(code, i), image_end);
    if (question->answer.callee)
        snprintf(run.callee, sizeof run.callee, "%s", question->answer.callee);

    struct question kept = *question;
    kept.has_value &= kept.value < SHOWN_VALUE_END;
    kept.value = kept.has_value ? kept.value : 0;
    kept.registers.known &= used;
    for (int reg = 0; reg < FLOW_TEMPORARY; reg++) {
        if (kept.registers.values[reg] >= SHOWN_VALUE_END)
            kept.registers.known &= ~REGISTER_BIT(reg);
    }
    AUTO_BUFFER struct buffer text = {0};
    transfer_all(&(struct numbers){&text}, &kept, &run);
    return arena_string(arena, text.bytes);
}

bool lead_up_read(struct question *question, struct lead_up *lead_up, struct arena *arena)
{
    struct run *run = arena_alloc(arena, sizeof *run);
    struct numbers numbers = {.unread = question->lead_up};
    transfer_all(&numbers, question, run);
    if (numbers.has_failed || !run->count)
        return false;
    question->answer.callee = *run->callee ? run->callee : NULL;
    /* No branch is taken on the way, so each may as well lead out of the function. */
    for (size_t i = 0; i < run->count; i++)
        run->flows[i].target = UINT64_MAX;
    code_of_run(&lead_up->code, run->flows, (int)run->count, run->start,
                run->has_sp ? &run->sp : NULL, arena);
    lead_up->entry = run->entry;
    lead_up->begins_midway = run->begins_midway;
    return true;
}
