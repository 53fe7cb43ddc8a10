/*
 * Which operand of which instruction is at fault. Here it is held against the fault's address and
 * the registers, so that the symbols stage has only to name it.
 */
#include <signal.h>

#include "backtracer/arch/arch.h"
#include "backtracer/inspect/cause/argument.h"
#include "backtracer/inspect/cause/evidence.h"
#include "backtracer/inspect/cause/loaded_code.h"
#include "backtracer/inspect/cause/misuse.h"
#include "backtracer/symbols/dataflow/observation.h"

enum {
    INSTRUCTION_SIZE_MAX = 15,
    CALL_SIZE_MAX = 8,
    UNKNOWN_ACCESS_SIZE = 64,
    TAG_BITS = 8, /* arm64 leaves them out of a fault's address */
};

struct fault {
    struct inspection *inspection;
    struct page_cache *memory;
    const struct signal_info *signal;
    const struct registers *registers;
    const struct stack *stack;
    size_t frame;
    struct bad_operand *operand; /* for the result */
};

static struct flow flow_at(struct page_cache *memory, uint64_t address, size_t size)
{
    uint8_t code[INSTRUCTION_SIZE_MAX];
    while (size && !page_cache_read(memory, address, code, size))
        size--;
    return flow_decode(code, size, address);
}

static bool evaluate(const struct flow_sum *sum, const struct registers *registers, uint64_t *value)
{
    *value = sum->offset;
    if (sum->base != FLOW_NO_REGISTER) {
        if (!registers_has(registers, sum->base))
            return false;
        *value += registers->values[sum->base];
    }
    if (sum->index == FLOW_NO_REGISTER)
        return true;
    struct sum index = sum_narrow(sum_constant(registers->values[sum->index]), sum->index_size,
                                  sum->is_index_signed);
    *value += (uint64_t)index.offset * sum->scale;
    return registers_has(registers, sum->index);
}

/* Does one move to the registers. False if its sum is not known. */
static bool perform(struct page_cache *memory, const struct flow_move *move,
                    struct registers *registers, uint64_t *sum)
{
    bool is_known = evaluate(&move->sum, registers, sum) && !move->multiplies;
    if (move->kind == FLOW_STORE || move->reg == FLOW_NO_REGISTER)
        return is_known;
    uint64_t value = *sum;
    registers->known &= ~REGISTER_BIT(move->reg);
    if (is_known && move->size == sizeof value &&
        (move->kind == FLOW_SET || (memory && page_cache_read_word(memory, *sum, &value))))
        registers_set(registers, move->reg, value);
    return is_known;
}

static struct registers general_registers(const struct fault *fault)
{
    struct registers registers = *fault->registers;
    registers.known &= REGISTER_BIT(MIN(arch.pc, FLOW_TEMPORARY)) - 1;
    return registers;
}

static bool explains_fault(const struct fault *fault, const struct flow_move *move,
                           uint64_t address)
{
    enum access access = fault_access(fault->signal);
    if (fault->signal->code == SI_KERNEL)
        return !fault_is_canonical(address);
    return (access != ACCESS_READ || move->kind == FLOW_LOAD) &&
           (access != ACCESS_WRITE || move->kind == FLOW_STORE) &&
           (fault->signal->address - address) << TAG_BITS >> TAG_BITS <
               (move->size ? move->size : UNKNOWN_ACCESS_SIZE);
}

static bool find_access(const struct fault *fault, const struct flow *flow,
                        struct question *question)
{
    struct registers registers = general_registers(fault);
    for (size_t i = 0; i < flow->move_count; i++) {
        const struct flow_move *move = &flow->moves[i];
        if (perform(NULL, move, &registers, &question->value) && move->kind != FLOW_SET &&
            explains_fault(fault, move, question->value)) {
            question->move = i;
            return true;
        }
    }
    return false;
}

static bool find_target(const struct fault *fault, const struct flow *flow,
                        struct registers registers, uint64_t *target)
{
    for (size_t i = 0; i < flow->move_count; i++)
        perform(fault->memory, &flow->moves[i], &registers, target);
    if (flow->target_register == FLOW_NO_REGISTER)
        return false;
    *target = registers.values[flow->target_register];
    return registers_has(&registers, flow->target_register);
}

/* Code cannot be read backwards for certain, so this is only what may be a call. */
static bool find_call(const struct fault *fault, uint64_t end, size_t size, struct flow *call)
{
    *call = flow_at(fault->memory, end - size, size);
    return call->size == size && call->control == FLOW_CALL;
}

/* The jump by which the function at `entry` must have left, if it has just one. */
static bool find_tail_call(const struct fault *fault, const struct site *caller, uint64_t entry,
                           uint64_t *address, struct flow *jump)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct process *process = fault->inspection->process;
    uint64_t bias = caller->address - caller->offset;
    struct code code;
    if (process_image_at(process, entry) != process_image_at(process, caller->address) ||
        !loaded_code_decode(process, entry, LIBRARY_FUNCTION_MAX, &code, &arena) ||
        code.steps[code.entry].address != entry - bias)
        return false;
    int step = code_only_tail_call(&code);
    if (step == NO_STEP)
        return false;
    *address = code.steps[step].address + bias;
    *jump = flow_at(fault->memory, *address, code.steps[step].size);
    return true;
}

static struct question *ask(const struct fault *fault, const struct site *site, uint64_t address,
                            struct question question)
{
    if (!site->image)
        return NULL;
    struct question *kept = arena_alloc(&fault->inspection->report->arena, sizeof *kept);
    *kept = question;
    kept->image = site->image;
    kept->offset = address - (site->address - site->offset);
    return kept;
}

static const struct site *caller_site(const struct fault *fault, size_t frame)
{
    if (frame >= stack_sound_count(fault->stack))
        return NULL;
    const struct frame *caller = &fault->stack->frames[frame];
    bool is_call = caller->site->kind == SITE_RETURN && !caller->site->is_signal_return;
    return is_call && caller->site->image && !caller->follows_gap ? caller->site : NULL;
}

enum finding {
    REFUTED,
    UNDECIDED,
    CONFIRMED,
};

/*
 * A sound callee may have loaded the same register, and jumped through it. Only what it cannot have
 * changed shows where the call went.
 */
static enum finding check_target(const struct fault *fault, const struct site *caller,
                                 struct registers before, uint64_t target)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct code code;
    if (!loaded_code_decode(fault->inspection->process, caller->address - 1, CODE_SIZE_MAX, &code,
                            &arena))
        return UNDECIDED;
    CLEANUP(trace_deinit) struct trace trace = {&code, &arena};
    struct observation seen = {&trace, code_step_at(&code, caller->offset - 1), &before,
                               SUM_UNKNOWN};
    if (seen.step == NO_STEP)
        return REFUTED;
    struct sum called = trace_register(&trace, seen.step, FLOW_MOVES_MAX,
                                       code_flow(&code, seen.step).target_register);
    uint64_t bias = caller->address - caller->offset, value;
    for (int i = 0; i < FLOW_ARGUMENTS; i++) {
        struct sum given = trace_register(&trace, seen.step, 0, flow_arguments[i]);
        uint64_t found = before.values[flow_arguments[i]];
        if (sum_is_constant(&given) && found != (uint64_t)given.offset &&
            found - bias != (uint64_t)given.offset)
            return REFUTED;
    }
    before.known &= arch.preserved | REGISTER_BIT(arch.sp);
    if (!observation_reread(&seen, fault->memory, bias, called, &value))
        return UNDECIDED;
    return value == target ? CONFIRMED : REFUTED;
}

/*
 * The CPU has gone to where there is no code, during the call that the stack shows. That the call's
 * own pointer had that value is claimed only if it is confirmed.
 */
static struct question *ask_about_bad_call(const struct fault *fault)
{
    const struct site *caller = caller_site(fault, fault->frame + 1);
    struct question question = {.operand = FAULT_TARGET,
                                .value = fault->registers->values[arch.pc]};
    struct registers before = general_registers(fault);
    before.values[arch.sp] += arch.is_in_leaf ? 0 : sizeof(uint64_t);
    for (size_t size = 1; caller && size <= CALL_SIZE_MAX; size++) {
        struct flow call, jump;
        uint64_t target, address;
        if (!find_call(fault, caller->address, size, &call))
            continue;
        if (find_target(fault, &call, before, &target) && target == question.value) {
            enum finding finding = check_target(fault, caller, before, target);
            question.has_value = finding == CONFIRMED;
            if (finding != REFUTED)
                *fault->operand = (struct bad_operand){caller->address - 1, fault->frame + 1,
                                                       before, target, true};
            return finding == REFUTED ? NULL : ask(fault, caller, caller->address - 1, question);
        }
        if (call.target && find_tail_call(fault, caller, call.target, &address, &jump) &&
            find_target(fault, &jump, general_registers(fault), &target) &&
            target == question.value) {
            *fault->operand =
                (struct bad_operand){address, fault->frame, general_registers(fault), target, true};
            return ask(fault, caller, address, question);
        }
    }
    return NULL;
}

/* Where a direct call goes, or the address of the pointer that another goes through. */
static uint64_t callee_of(const struct flow *call)
{
    const struct flow_move *load = call->moves;
    bool is_through_slot = call->move_count == 1 && load->sum.base == FLOW_NO_REGISTER &&
                           load->sum.index == FLOW_NO_REGISTER;
    return is_through_slot ? load->sum.offset : call->target;
}

static bool is_in_libc(const struct site *site)
{
    enum code_owner owner = site->image ? code_owner_of_image(site->image->path) : OWNER_PROGRAM;
    return owner == OWNER_LIBC || owner == OWNER_LIBC_PART;
}

static struct question *ask_about_argument(const struct fault *fault, const struct question *access)
{
    size_t depth = 1;
    const struct site *caller;
    while ((caller = caller_site(fault, fault->frame + depth)) && is_in_libc(caller)) {
        if (depth++ == QUESTION_FRAMES_MAX)
            return NULL;
    }
    struct flow call, jump;
    size_t size = 1;
    while (caller && size <= CALL_SIZE_MAX &&
           !(find_call(fault, caller->address, size, &call) && callee_of(&call)))
        size++;
    if (!caller || size > CALL_SIZE_MAX)
        return NULL;
    uint64_t address = caller->address - 1, jump_address;
    if (call.target && find_tail_call(fault, caller, call.target, &jump_address, &jump) &&
        jump.target) {
        address = jump_address;
        call = jump;
    }
    struct question question = {.operand = FAULT_ARGUMENT,
                                !access->value,
                                .argument = -1,
                                fault_access(fault->signal),
                                callee_of(&call) - (caller->address - caller->offset)};
    if (!argument_trace(fault->inspection->process, &fault->stack->frames[fault->frame], depth,
                        access, &question))
        return NULL;
    return ask(fault, caller, address, question);
}

static struct question *find_question(const struct fault *fault)
{
    const struct signal_info *signal = fault->signal;
    const struct site *site = fault->stack->frames[fault->frame].site;
    uint64_t pc = fault->registers->values[arch.pc];
    bool is_about_memory = signal->number == SIGSEGV || signal->number == SIGBUS;
    if (is_about_memory && signal->code != SI_KERNEL && signal->address == pc)
        return ask_about_bad_call(fault);
    if (site->address != pc || !site->image)
        return NULL;

    struct flow flow = flow_at(fault->memory, pc, INSTRUCTION_SIZE_MAX);
    struct question question = {.has_value = true, .registers = general_registers(fault)};
    if (is_about_memory && find_access(fault, &flow, &question)) {
        *fault->operand = (struct bad_operand){pc, fault->frame, question.registers, question.value,
                                               .move = question.move};
        struct question *access = ask(fault, site, pc, question);
        return is_in_libc(site) ? ask_about_argument(fault, access) : access;
    }
    if (is_in_libc(site))
        return NULL;
    if (signal->number == SIGFPE && flow.divisor != FLOW_NO_REGISTER) {
        /* The division may take only half of the register. */
        bool is_all_zero =
            flow.divisor == FLOW_TEMPORARY || !question.registers.values[flow.divisor];
        return ask(fault, site, pc, (struct question){.operand = FAULT_DIVISOR, is_all_zero});
    }
    question.operand = FAULT_TARGET;
    bool is_wild_jump = is_about_memory &&
                        find_target(fault, &flow, question.registers, &question.value) &&
                        !fault_is_canonical(question.value);
    if (is_wild_jump)
        *fault->operand =
            (struct bad_operand){pc, fault->frame, question.registers, question.value, true};
    return is_wild_jump ? ask(fault, site, pc, question) : NULL;
}

void inspect_operand(struct inspection *inspection)
{
    const struct snapshot *snapshot = inspection->snapshot;
    struct report *report = inspection->report;
    const struct signal_info *signal =
        snapshot->first.signal.number ? &snapshot->first.signal : &snapshot->signal;
    if (!report->thread_count)
        return;
    struct bad_operand operand = {0};
    struct fault fault = {inspection,
                          inspection->process->memory,
                          signal,
                          snapshot_fault_registers(snapshot),
                          &report->threads[0]->stack,
                          snapshot_fault_frame(snapshot),
                          &operand};
    bool has_operand = signal->code > 0 && (signal->number == SIGSEGV || signal->number == SIGBUS ||
                                            signal->number == SIGFPE);
    if (has_operand && fault.frame < fault.stack->count &&
        fault.stack->frames[fault.frame].index == fault.frame)
        report->cause.question = find_question(&fault);
    misuse_find(inspection, signal, &operand);
}
