#include "runtime-hook/recorder/stacks/walk.h"

#include <sys/auxv.h>

#include "runtime-hook/recorder/base/published.h"
#include "runtime-hook/recorder/stacks/arch.h"
#include "runtime-hook/recorder/stacks/call_sites.h"
#include "runtime-hook/sys/sys.h"

enum {
    PAGE_BITS = 12,
    PROVEN_BITS = 12,
    PROVEN_PAGES_BITS = 16,
    /* The kernel keeps at least this much free below the top of the first thread's stack. */
    MAIN_STACK_SIZE = 1 << 20,
    STEPS_MAX = WIRE_STACK_FRAMES + 16
};

uintptr_t walk_address_mask;

static struct range main_stack;

/*
 * Nobody tells us where a coroutine's stack ends, and to ask the kernel is slow. So each entry has
 * a page on which a walk started, and how many pages above it that walk still found real frames.
 */
static _Atomic uint64_t proven[1 << PROVEN_BITS];

struct walker {
    struct walk *walk;
    uintptr_t frame;
    struct registers registers;
    uintptr_t fp_slot; /* where fp was read from, until that is listed. Else 0 */
    uintptr_t start;   /* an address in use on the stack that the walk is on */
    uintptr_t readable_end;
    uintptr_t highest_read;
};

void walk_init(void)
{
    walk_address_mask = arch_return_address_mask();
    uintptr_t top = getauxval(AT_RANDOM);
    if (top)
        main_stack = (struct range){top - MAIN_STACK_SIZE, MAIN_STACK_SIZE};
}

static uintptr_t known_end(uintptr_t start)
{
    if (range_has(main_stack, start))
        return (main_stack.start + main_stack.size) & -sizeof(uintptr_t);
    uint64_t page = start >> PAGE_BITS, entry = PEEK(&proven[spread(page, PROVEN_BITS)]);
    uint64_t pages_above = entry >> PROVEN_PAGES_BITS == page ? (uint16_t)entry : 0;
    return (page + pages_above + 1) << PAGE_BITS;
}

static void note_real_frame(const struct walker *walker)
{
    uint64_t page = walker->start >> PAGE_BITS;
    uint64_t pages_above = (walker->highest_read >> PAGE_BITS) - page;
    if (walker->highest_read >= known_end(walker->start) && pages_above <= UINT16_MAX)
        PUBLISH(&proven[spread(page, PROVEN_BITS)], page << PROVEN_PAGES_BITS | pages_above);
}

OUT_OF_LINE bool walk_may_read(uintptr_t start, uintptr_t address)
{
    return address < known_end(start) || sys_is_readable((const void *)address);
}

static void enter_stack(struct walker *walker, uintptr_t start)
{
    walker->start = walker->highest_read = start;
    walker->readable_end = known_end(start);
}

static bool read_word(struct walker *walker, uintptr_t address, uintptr_t *word)
{
    if (!address || address < walker->start || address % sizeof *word)
        return false;
    if (address >= walker->readable_end && !walk_may_read(walker->start, address))
        return false;
    if (address > walker->highest_read)
        walker->highest_read = address;
    *word = *(const uintptr_t *)address;
    return true;
}

static void list_slot(struct walker *walker, uintptr_t address, uintptr_t value, bool is_relative)
{
    struct walk *walk = walker->walk;
    uintptr_t offset = address - walker->frame;
    if (offset > UINT32_MAX || walk->slot_count == WALK_SLOTS_MAX)
        walk->is_repeatable = false;
    else
        walk->slots[walk->slot_count++] =
            (struct slot){offset, -is_relative, is_relative ? value - walker->frame : value};
}

/* Most code keeps any value in fp, so its slot counts only once a rule depends on it. */
static uintptr_t use_fp(struct walker *walker)
{
    if (walker->fp_slot)
        list_slot(walker, walker->fp_slot, walker->registers.fp, true);
    walker->fp_slot = 0;
    return walker->registers.fp;
}

static bool find_cfa(struct walker *walker, const struct frame_rule *rule, uintptr_t *cfa)
{
    uintptr_t address =
        (rule->base == BASE_SP ? walker->registers.sp : use_fp(walker)) + rule->cfa_offset;
    if (rule->base != BASE_SAVED_AT_FP)
        *cfa = address;
    else if (read_word(walker, address, cfa))
        list_slot(walker, address, *cfa, true);
    else
        return false;
    return *cfa >= walker->registers.sp;
}

static bool restore_fp(struct walker *walker, struct saved_register saved, uintptr_t cfa)
{
    if (saved.where == SAVED_NOWHERE)
        return true;
    if (saved.where != SAVED_AT_CFA && saved.where != SAVED_AT_FP) {
        walker->registers.fp = walker->fp_slot = 0;
        return true;
    }
    walker->fp_slot = (saved.where == SAVED_AT_CFA ? cfa : use_fp(walker)) + saved.offset;
    /* A signal may come in an epilogue, whose tables still give the slot that it has popped. */
    if (walker->fp_slot < walker->start) {
        walker->fp_slot = 0;
        return true;
    }
    return read_word(walker, walker->fp_slot, &walker->registers.fp);
}

static bool step(struct walker *walker, const struct frame_rule *rule)
{
    struct registers *registers = &walker->registers;
    uintptr_t cfa, pc = registers->link;
    if (!find_cfa(walker, rule, &cfa))
        return false;
    if (rule->return_address.where == SAVED_AT_CFA) {
        uintptr_t address = cfa + rule->return_address.offset;
        if (!read_word(walker, address, &pc))
            return false;
        list_slot(walker, address, pc & walk_address_mask, false);
    } else if (rule->return_address.where != SAVED_NOWHERE || !pc) {
        return false;
    }
    if (!restore_fp(walker, rule->fp, cfa))
        return false;
    *registers = (struct registers){pc & walk_address_mask, cfa, registers->fp};
    return true;
}

static bool step_out_of_handler(struct walker *walker)
{
    struct registers *registers = &walker->registers;
    uintptr_t sp = registers->sp;
    walker->walk->is_repeatable = false;
    if (!read_word(walker, sp + arch_frames.saved_pc, &registers->pc) ||
        !read_word(walker, sp + arch_frames.saved_sp, &registers->sp) ||
        !read_word(walker, sp + arch_frames.saved_fp, &registers->fp) ||
        (arch_frames.saved_link &&
         !read_word(walker, sp + arch_frames.saved_link, &registers->link)))
        return false;
    /* The signal may be for an overflow, and then sp is in no stack. */
    if (!sys_is_readable((const void *)registers->sp))
        return false;
    enter_stack(walker, registers->sp);
    return true;
}

/* Takes the walker to the entry point's caller. Only its tables say how large its frame is. */
static bool leave_own_frames(struct walker *walker)
{
    enter_stack(walker, walker->registers.sp);
    walker->readable_end = UINTPTR_MAX;
    while (walker->registers.sp <= walker->frame) {
        const struct call_site *site = call_sites_find(walker->registers.pc);
        if (!site || site->rule.base == BASE_UNKNOWN || !step(walker, &site->rule))
            return false;
    }
    enter_stack(walker, walker->frame);
    return true;
}

static void walk_callers(struct walker *walker)
{
    struct walk *walk = walker->walk;
    bool is_interrupted = false;
    for (int steps = 0; steps < STEPS_MAX && walk->frame_count < WIRE_STACK_FRAMES; steps++) {
        uintptr_t pc = walker->registers.pc;
        const struct call_site *site = pc ? call_sites_find(pc + is_interrupted) : NULL;
        walk->ends_astray = true;
        if (!site) {
            walk->is_cut = pc;
            walk->is_repeatable &= !pc;
            return;
        }
        if (walk->frame_count || !site->is_operator) {
            walk->interrupted |= (uint32_t)is_interrupted << walk->frame_count;
            walk->imageless |= (uint32_t)!site->is_in_image << walk->frame_count;
            walk->frames[walk->frame_count++] = pc;
        }
        is_interrupted = site->is_signal_return;
        if (!is_interrupted && site->rule.base == BASE_UNKNOWN)
            return;
        walk->ends_astray = false;
        if (walker->highest_read >= walker->readable_end)
            note_real_frame(walker);
        if (!is_interrupted && site->rule.return_address.where == SAVED_UNDEFINED) {
            walk->is_cut = false;
            return;
        }
        if (walk->frame_count < WIRE_STACK_FRAMES &&
            !(is_interrupted ? step_out_of_handler(walker) : step(walker, &site->rule))) {
            walk->is_repeatable = false;
            return;
        }
    }
}

OUT_OF_LINE bool walk_from(uintptr_t frame, struct walk *walk)
{
    struct walker walker = {walk, frame};
    walk->slot_count = 0;
    arch_own_registers(&walker.registers);
    if (!leave_own_frames(&walker))
        return false;
    walk->frame_count = walk->interrupted = walk->imageless = walk->slot_count = 0;
    walk->is_cut = walk->is_repeatable = true;
    walk_callers(&walker);
    return walk->frame_count;
}
