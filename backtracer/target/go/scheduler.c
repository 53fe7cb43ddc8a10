#include "backtracer/target/go/scheduler.h"

#include <signal.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/address_table.h"

/* In words. */
enum {
    G_STACK_LOW,
    G_STACK_HIGH,
    G_PANIC = 4,
    G_THREAD = 6,
    G_SAVED_SP,
    G_SAVED_PC,
    G_SEARCHED = 64,

    /* A gobuf, where a goroutine's registers are saved, has lost a word in Go 1.25. */
    GOBUF_SIZE_MIN = 6,
    GOBUF_SIZE_MAX = 7,

    M_SYSTEM_G = 0,
    M_SIGNAL_G = 3, /* these two are further on by the size of a gobuf */
    M_USER_G = 17,
    M_SEARCHED = 96,

    VARIABLES_SEARCHED = 32 * 1024,
};

enum {
    GO_THREADS_MAX = 1 << 16,
    FAULT_CODE_MAX = 0x80, /* SI_KERNEL */
};

struct go_thread {
    struct go_thread *next;
    uint64_t address;
    uint64_t gobuf_size;
};

/* 0 if it cannot be read. */
static uint64_t field(const struct go_module *module, uint64_t record, uint64_t index)
{
    uint64_t word;
    return record && record % sizeof word == 0 &&
                   page_cache_read_word(module->process->memory, record + index * sizeof word,
                                        &word)
               ? word
               : 0;
}

/* Spares the round trips for numbers, and keeps away from devices. */
static bool may_be_record(const struct go_module *module, uint64_t address)
{
    const struct memory_map *map = &module->process->map;
    const struct mapping *mapping = memory_map_find(map, address);
    return address && (!map->count || (mapping && mapping->writable && !mapping->shared));
}

static bool points_back(const struct go_module *module, uint64_t thread, uint64_t index)
{
    uint64_t goroutine = field(module, thread, index);
    return may_be_record(module, goroutine) && field(module, goroutine, G_THREAD) == thread;
}

/* NULL unless there is a thread's record at `address`. */
static struct go_thread *read_thread(struct go_module *module, uint64_t address)
{
    if (!may_be_record(module, address) || !points_back(module, address, M_SYSTEM_G))
        return NULL;
    for (uint64_t size = GOBUF_SIZE_MIN; size <= GOBUF_SIZE_MAX; size++) {
        if (points_back(module, address, M_SIGNAL_G + size)) {
            struct go_thread *thread = arena_alloc(&module->process->arena, sizeof *thread);
            *thread = (struct go_thread){NULL, address, size};
            return thread;
        }
    }
    return NULL;
}

/*
 * The linker sorts variables by size, so the head of the runtime's list of threads is among the
 * first. The link to the next moves from release to release, so every pointer to one is followed.
 */
static void find_threads(struct go_module *module)
{
    struct span variables = module->table.variables;
    module->threads_were_sought = true;
    for (uint64_t i = 0;
         !module->threads && i < MIN(variables.size / sizeof(uint64_t), VARIABLES_SEARCHED); i++)
        module->threads = read_thread(module, field(module, variables.address, i));

    CLEANUP(address_table_deinit) struct address_table seen = {0};
    struct go_thread *last = module->threads;
    if (last)
        address_table_put(&seen, last->address, last);
    for (struct go_thread *at = last; at && seen.count < GO_THREADS_MAX; at = at->next) {
        for (uint64_t i = 0; i < M_SEARCHED; i++) {
            uint64_t address = field(module, at->address, i);
            if (address && !address_table_get(&seen, address) &&
                (last->next = read_thread(module, address))) {
                last = last->next;
                address_table_put(&seen, address, last);
            }
        }
    }
}

static struct goroutine read_goroutine(const struct go_module *module,
                                       const struct go_thread *thread, uint64_t index)
{
    uint64_t address = field(module, thread->address, index);
    uint64_t words[G_SAVED_SP + GOBUF_SIZE_MAX];
    if (!address || !page_cache_read(module->process->memory, address, words, sizeof words) ||
        words[G_THREAD] != thread->address)
        return (struct goroutine){0};
    const uint64_t *saved_end = words + G_SAVED_SP + thread->gobuf_size;
    return (struct goroutine){
        address,           words[G_STACK_LOW], words[G_STACK_HIGH], words[G_PANIC], words[G_THREAD],
        words[G_SAVED_SP], words[G_SAVED_PC],  saved_end[-2],       saved_end[-1],
    };
}

/* A record that was lent to a thread of C's keeps that thread's bounds after it is given back. */
static bool is_spare(struct go_module *module, const struct goroutine *user)
{
    struct go_code code;
    return go_code_at(module->process, user->pc, &code) && code.function.is_outermost;
}

bool go_stacks_at(struct go_module *module, uint64_t sp, struct go_stacks *stacks)
{
    if (!module->threads_were_sought)
        find_threads(module);
    for (const struct go_thread *thread = module->threads; thread; thread = thread->next) {
        stacks->user = read_goroutine(module, thread, M_USER_G + thread->gobuf_size);
        if (!stacks->user.address)
            continue;
        stacks->system = read_goroutine(module, thread, M_SYSTEM_G);
        if (goroutine_holds(&stacks->user, sp) ||
            (goroutine_holds(&stacks->system, sp) && !is_spare(module, &stacks->user)))
            return true;
    }
    return false;
}

static bool is_fault(uint32_t number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE;
}

bool go_fault_at(struct go_module *module, uint64_t pc, uint64_t sp, struct signal_info *signal,
                 bool *is_bad_call)
{
    struct go_stacks stacks;
    if (!go_stacks_at(module, sp, &stacks))
        return false;
    struct process *process = module->process;
    uint64_t record = (goroutine_holds(&stacks.user, sp) ? stacks.user : stacks.system).address;
    /* These fields move from release to release, but together. */
    struct {
        uint32_t halves[2]; /* the signal is in one, and small flags may be in the other */
        uint64_t print_buffer[3];
        uint64_t code, address, pc;
    } fault;
    for (uint64_t i = G_SAVED_SP + GOBUF_SIZE_MAX;
         i < G_SEARCHED &&
         page_cache_read(process->memory, record + i * sizeof i, &fault, sizeof fault);
         i++) {
        uint32_t number = fault.halves[is_fault(fault.halves[1])];
        if (!is_fault(number) || fault.print_buffer[0] || !fault.code ||
            fault.code > FAULT_CODE_MAX)
            continue;
        *is_bad_call = fault.pc != pc;
        if (*is_bad_call &&
            (fault.pc != fault.address || process_is_executable(process, fault.pc) ||
             !arch.follows_call(process->memory, pc)))
            continue;
        *signal = (struct signal_info){(int32_t)number, (int32_t)fault.code, fault.address};
        return true;
    }
    return false;
}
