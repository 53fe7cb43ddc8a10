#include "backtracer/inspect/cause/misuse.h"

#include "backtracer/inspect/disclosure.h"
#include "backtracer/inspect/heap/recorded/survey.h"
#include "backtracer/target/allocations/binding.h"
#include "backtracer/target/allocations/live_blocks.h"
#include "backtracer/target/allocations/recent_frees.h"

enum {
    ALLOCATOR_FRAMES_MAX = 32
};

struct inquiry {
    struct inspection *inspection;
    struct recording recording;
    struct survey survey;
    struct arena arena;
};

static void inquiry_deinit(struct inquiry *inquiry)
{
    recording_deinit(&inquiry->recording);
    survey_deinit(&inquiry->survey);
    arena_deinit(&inquiry->arena);
}

static struct allocation_stack stack_of(struct inquiry *inquiry, uint32_t number)
{
    return recording_stack(&inquiry->recording, number, &inquiry->arena);
}

static void add_stack(struct inquiry *inquiry, struct stack *stack, uint32_t number)
{
    struct allocation_stack recorded = stack_of(inquiry, number);
    for (size_t i = 0; i < recorded.count; i++)
        sites_push_captured(inquiry->inspection, stack, recorded.addresses[i]);
}

static void conclude(struct inquiry *inquiry, enum misuse_kind kind, enum misuse_evidence evidence,
                     const struct recent_free *freed, uint64_t address)
{
    /* An allocation that went unrecorded may have taken the same address. */
    if (inquiry->recording.has_dropped_blocks || binding_find_bypass(&inquiry->recording))
        return;
    struct misuse *misuse = &inquiry->inspection->report->cause.misuse;
    add_stack(inquiry, &misuse->freed_at, freed->freed_at);
    add_stack(inquiry, &misuse->allocated_at, freed->allocated_at);
    if (disclosure_of_value(inquiry->inspection, address).is_shown) {
        misuse->address = freed->block.address;
        misuse->offset = (int64_t)(address - freed->block.address);
    }
    misuse->size = (int64_t)MIN(freed->block.size, INT64_MAX);
    misuse->freed_by = freed->tid;
    misuse->evidence = evidence;
    misuse->kind = kind;
}

static bool is_in(const struct image *image, uint64_t address)
{
    return image && address >= image->start && address < image->end;
}

/* Only the allocator and the C library may lie between the signal and the recorder. */
static bool has_crashed_in_allocator(const struct inquiry *inquiry)
{
    const struct snapshot *snapshot = inquiry->inspection->snapshot;
    const struct machine_stack *stack = &snapshot->selected[0].stack;
    size_t first = snapshot_fault_frame(snapshot);
    for (size_t i = first; i < MIN(stack->count, first + ALLOCATOR_FRAMES_MAX); i++) {
        const struct machine_frame *frame = machine_stack_at(stack, i);
        const struct image *image = process_image_at(inquiry->inspection->process, frame->pc);
        if (is_in(inquiry->recording.recorder, frame->pc))
            return true;
        if (!is_in(inquiry->recording.allocator, frame->pc) &&
            !(image && code_owner_of_image(image->path)))
            return false;
    }
    return false;
}

static void find_double_free(struct inquiry *inquiry)
{
    struct repeated_free repeated;
    if (!recent_frees_find_repeated(&inquiry->recording, &repeated))
        return;
    uint64_t address = repeated.first.block.address;
    bool is_freeing =
        !repeated.has_returned && repeated.tid == inquiry->inspection->snapshot->crashed_tid;
    /* Once the allocator has taken a block twice, it goes on to give it out. */
    if (is_freeing && live_blocks_may_hold(&inquiry->recording, address))
        return;
    conclude(inquiry, MISUSE_DOUBLE_FREE, is_freeing ? MISUSE_FREEING : MISUSE_ACCEPTED,
             &repeated.first, address);
    struct misuse *misuse = &inquiry->inspection->report->cause.misuse;
    if (misuse->kind)
        add_stack(inquiry, &misuse->freed_again_at, repeated.freed_again_at);
}

/* It may have been since the pointer was read: by the callee, or by the program's crash handler. */
static bool was_freed_late(struct inquiry *inquiry, const struct recent_free *freed, uint64_t call)
{
    struct allocation_stack stack = stack_of(inquiry, freed->freed_at);
    for (size_t i = 0; i < stack.count; i++) {
        if (stack.addresses[i] == call)
            return true;
    }
    return snapshot_fault_frame(inquiry->inspection->snapshot) &&
           (stack.is_in_handler || !stack.count);
}

/* A part of the block has been mapped again, and the access may only have run off the end of that.
 */
static bool may_be_overrun(const struct memory_map *map, struct span block, uint64_t address)
{
    uint64_t low = MAX(block.address, less_or_zero(address, CACHE_PAGE_SIZE));
    uint64_t high = MIN(block.address + block.size - 1, address + CACHE_PAGE_SIZE);
    return !memory_map_find(map, address) &&
           (memory_map_find(map, low) || memory_map_find(map, high));
}

static bool try_use(struct inquiry *inquiry, enum misuse_evidence evidence, uint64_t address,
                    uint64_t call)
{
    /* What the allocator has given back to the kernel, the program may have mapped for itself. */
    const struct memory_map *map = &inquiry->inspection->process->map;
    bool is_allocators =
        survey_range_at(&inquiry->survey, address) || !memory_map_find(map, address);
    struct recent_free freed;
    if (!is_allocators || !recent_frees_find(&inquiry->recording, address, &freed) ||
        may_be_overrun(map, freed.block, address) ||
        live_blocks_may_hold(&inquiry->recording, address) || was_freed_late(inquiry, &freed, call))
        return false;
    conclude(inquiry, MISUSE_USE_AFTER_FREE, evidence, &freed, address);
    return true;
}

static void find_use(struct inquiry *inquiry, const struct bad_operand *operand)
{
    struct provenance from = provenance_of(inquiry->inspection, operand);
    survey_init(&inquiry->survey, inquiry->inspection, &inquiry->recording);
    for (size_t i = 0; i < from.count; i++) {
        if (try_use(inquiry, operand->is_target ? MISUSE_CALLED : MISUSE_LOADED, from.read_at[i],
                    from.call))
            return;
    }
    if (operand->is_target)
        return;
    /* A wild index leads from sound memory to anywhere, and also to where a block once was. */
    bool may_be_wild = !from.has_all_addends;
    for (size_t i = 0; i < COUNT_OF(from.addends); i++)
        may_be_wild |= memory_map_find(&inquiry->inspection->process->map, from.addends[i]) != NULL;
    if (!may_be_wild && try_use(inquiry, MISUSE_ACCESSED, operand->value, 0))
        return;
    for (size_t i = 0; i < COUNT_OF(from.addends); i++) {
        if (from.addends[i] && try_use(inquiry, MISUSE_ACCESSED, from.addends[i], 0))
            return;
    }
}

static bool is_self_inflicted(const struct inspection *inspection, const struct signal_info *signal)
{
    /* A refused system call may pass through the recorder too, and is nothing of the heap's. */
    return (signal->code > 0 && signal->number != SIGSYS) ||
           (signal->number == SIGABRT && signal->sender_pid == inspection->report->pid);
}

void misuse_find(struct inspection *inspection, const struct signal_info *signal,
                 const struct bad_operand *operand)
{
    struct process *process = inspection->process;
    const struct image *recorder = recording_find_recorder(process);
    if (!recorder || !is_self_inflicted(inspection, signal))
        return;
    /* A small core is no larger for the records, and has no more of the heap. */
    bool logged_reads = process->logs_reads;
    process->logs_reads = false;
    CLEANUP(inquiry_deinit) struct inquiry inquiry = {inspection};
    recording_init(&inquiry.recording, process, recorder);
    if (inquiry.recording.state == RECORDING_ON && has_crashed_in_allocator(&inquiry))
        find_double_free(&inquiry);
    else if (inquiry.recording.state == RECORDING_ON && operand->instruction)
        find_use(&inquiry, operand);
    process->logs_reads = logged_reads;
    if (logged_reads)
        process_empty_cache(process);
}
