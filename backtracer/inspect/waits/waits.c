#include "backtracer/inspect/waits/waits.h"

#include <string.h>
#include <sys/syscall.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"

enum {
    /* Past this, a sleeper's CPU time is read once the process runs again. */
    TIMED_WHILE_HELD_MAX = 64,
    LOCK_SEARCH_MS = 500,
    LIBC_FRAMES_MAX = 12,
};

/* A crash report shows no calls, and reads no /proc for them. */
static bool find_futex_in_crash(struct inspection *inspection, const struct thread *thread,
                                struct interrupted_call *found)
{
    *found = (struct interrupted_call){{SYS_futex, .sp = thread->registers.values[arch.sp]}};
    return thread->state == THREAD_STOPPED &&
           arch.futex_arguments(inspection->process->memory, &thread->registers,
                                found->call.arguments);
}

static bool find_call(struct inspection *inspection, const struct thread *thread,
                      const struct snapshot_thread *selected, struct interrupted_call *found)
{
    if (!inspection->waits)
        return find_futex_in_crash(inspection, thread, found);
    struct registers innermost = selected && selected->stack.count
                                     ? machine_stack_registers(&selected->stack, 0)
                                     : thread->registers;
    return thread_call_find(&inspection->waits->files, inspection->process->memory, thread,
                            &innermost, found);
}

static bool may_be_for_lock(const struct interrupted_call *found)
{
#ifdef SYS_pause
    if (found->call.number == SYS_pause)
        return true;
#endif
    return found->call.number == SYS_futex;
}

static enum report_state state_of(const struct thread *thread, bool is_in_call)
{
    if (thread->letter == 'T')
        return STATE_STOPPED;
    if (is_in_call)
        return STATE_SLEEPING;
    if (thread->state == THREAD_STOPPED || thread->letter == 'R')
        return STATE_RUNNING;
    return thread->letter == 'S' || thread->letter == 'D' ? STATE_SLEEPING : STATE_UNKNOWN;
}

static void read_cpu_time(const struct waits *waits, struct report_thread *thread)
{
    int64_t ms = task_files_cpu_ms(&waits->files, thread->tid);
    thread->has_cpu_time = ms >= 0;
    thread->cpu_ms = MAX(ms, 0);
}

/* `found` is NULL if the thread was in no call. */
static void describe_thread(struct inspection *inspection, size_t index,
                            const struct interrupted_call *found)
{
    struct report *report = inspection->report;
    struct report_thread *reported = report->threads[index];
    reported->state = state_of(inspection->snapshot->selected[index].thread, found);
    if (index < TIMED_WHILE_HELD_MAX || reported->state == STATE_RUNNING)
        read_cpu_time(inspection->waits, reported);
    if (reported->state != STATE_SLEEPING || !found || found->call.number == CALL_NUMBER_UNKNOWN)
        return;
    const char *name = system_call_name(found->call.number);
    reported->blocked_on = arena_alloc(&report->arena, sizeof *reported->blocked_on);
    reported->blocked_on->call =
        name ? name : arena_format(&report->arena, "system call %d", (int)found->call.number);
    inspection->waits->unfinished[index].is_on_unknown_futex = found->call.number == SYS_futex;
    calls_describe(inspection, index, found);
}

static void add_futex(struct inspection *inspection, size_t index, const struct futex_wait *wait)
{
    struct report_thread *reported = inspection->report->threads[index];
    struct report_wait *blocked_on = reported->blocked_on;
    if (wait->kind == WAIT_MUTEX || (wait->kind == WAIT_RWLOCK && blocked_on))
        reported->waits_for = wait->tid;
    if (!blocked_on || !inspection->waits)
        return;
    blocked_on->is_timed = wait->is_timed;
    inspection->waits->unfinished[index].may_be_semaphore = wait->may_be_semaphore;
    if (wait->kind) {
        blocked_on->kind = wait->kind;
        blocked_on->tid = wait->tid;
        blocked_on->is_held_by_readers = wait->is_held_by_readers;
    }
}

static void begin_live(struct inspection *inspection)
{
    struct arena *arena = &inspection->report->arena;
    struct waits *waits = arena_alloc(arena, sizeof *waits);
    waits->unfinished =
        arena_alloc(arena, inspection->report->thread_count * sizeof *waits->unfinished);
    waits->descriptors.files = &waits->files;
    task_files_init(&waits->files, inspection->process->target);
    inspection->waits = waits;
}

void inspect_waits(struct inspection *inspection)
{
    struct snapshot *snapshot = inspection->snapshot;
    const struct threads *threads = &snapshot->threads;
    struct report *report = inspection->report;
    enum event_kind event = inspection->process->target->event.kind;
    if (event == EVENT_DUMP || event == EVENT_STALL)
        begin_live(inspection);

    AUTO_FREE struct futex_wait *waits = alloc_zeroed(threads->count, sizeof *waits);
    /* Each thread's place in the report, from 1. */
    AUTO_FREE size_t *places = alloc_zeroed(threads->count, sizeof *places);
    for (size_t i = 0; i < report->thread_count; i++) {
        const struct thread *thread = threads_find(threads, report->threads[i]->tid);
        if (thread)
            places[thread - threads->all] = i + 1;
    }
    struct futex_reader reader = {snapshot, .is_thorough = inspection->waits};
    for (size_t i = 0; i < threads->count && !deadline_passed(snapshot->deadline); i++) {
        struct interrupted_call found;
        bool is_in_call = find_call(inspection, &threads->all[i],
                                    places[i] ? &snapshot->selected[places[i] - 1] : NULL, &found);
        if (places[i] && inspection->waits)
            describe_thread(inspection, places[i] - 1, is_in_call ? &found : NULL);
        if (is_in_call && may_be_for_lock(&found))
            waits[i] = futex_identify(&reader, &found.call);
    }
    for (size_t i = 0; i < threads->count; i++) {
        if (waits[i].may_be_refused && (reader.is_thorough || reader.has_seen_inheriting) &&
            !deadline_passed(snapshot->deadline))
            futex_find_refused(&reader, waits, i);
        if (!places[i])
            continue;
        /* A runtime's reader may have said who holds a monitor. */
        int32_t monitor_holder = report->threads[places[i] - 1]->waits_for;
        if (monitor_holder)
            waits[i] = (struct futex_wait){WAIT_MONITOR, monitor_holder};
        add_futex(inspection, places[i] - 1, &waits[i]);
    }
    deadlocks_report(inspection, waits);
}

void inspect_waits_released(struct inspection *inspection)
{
    struct waits *waits = inspection->waits;
    struct report *report = inspection->report;
    if (!waits)
        return;
    CLEANUP(task_files_deinit) struct task_files files = waits->files;
    struct deadline deadline = inspection->snapshot->deadline;
    for (size_t i = 0; i < report->thread_count && !deadline_passed(deadline); i++) {
        if (!report->threads[i]->has_cpu_time)
            read_cpu_time(waits, report->threads[i]);
    }

    deadline.at_ns = MIN(deadline.at_ns, deadline_after(monotonic_ns(), LOCK_SEARCH_MS).at_ns);
    const struct lock_request *last = NULL;
    struct other_process holder;
    bool is_found = false;
    for (size_t i = 0; i < report->thread_count; i++) {
        const struct lock_request *request = waits->unfinished[i].request;
        if (!request)
            continue;
        if (!last || !lock_requests_are_alike(last, request))
            is_found = !deadline_passed(deadline) &&
                       lock_request_find_holder(request, &files, deadline, &holder);
        last = request;
        if (is_found) {
            report->threads[i]->blocked_on->pid = holder.pid;
            report->threads[i]->blocked_on->process_name =
                arena_string(&report->arena, holder.name);
        }
    }
}

/* The memory of these has nothing to tell them by, but the function that sleeps does. */
static enum wait_kind kind_by_function(const struct stack *stack, bool may_be_semaphore)
{
    static const struct {
        const char *start;
        enum wait_kind kind;
    } functions[] = {
        {"pthread_cond_wait", WAIT_CONDITION},      {"pthread_cond_timedwait", WAIT_CONDITION},
        {"pthread_cond_clockwait", WAIT_CONDITION}, {"pthread_barrier_wait", WAIT_BARRIER},
        {"pthread_rwlock_", WAIT_RWLOCK},           {"pthread_mutex_", WAIT_MUTEX},
        {"new_sem_wait", WAIT_SEMAPHORE},           {"sem_wait", WAIT_SEMAPHORE},
        {"sem_timedwait", WAIT_SEMAPHORE},          {"sem_clockwait", WAIT_SEMAPHORE},
    };
    size_t in_libc = 0;
    for (size_t i = 0; i < MIN(stack->count, LIBC_FRAMES_MAX); i++) {
        const struct frame *frame = &stack->frames[i];
        const struct site *site = frame->site;
        if (!site->image || site->image != stack->frames[0].site->image || site->is_signal_return)
            break;
        in_libc += frame_is_machine(frame) && site->image->symbols_were_sought &&
                   futex_is_in_libc(site->image->path);
        const char *name = frame_call(frame)->function;
        if (!name || frame_call(frame)->is_name_guessed)
            continue;
        name += strspn(name, "_");
        name += strncmp(name, "GI_", 3) == 0 ? 2 + strspn(name + 2, "_") : 0;
        for (size_t row = 0; row < COUNT_OF(functions); row++) {
            if (strncmp(name, functions[row].start, strlen(functions[row].start)) == 0)
                return functions[row].kind;
        }
    }
    /* glibc's sem_wait() leaves no frame that has a name without its debug file. */
    return may_be_semaphore && in_libc > 1 ? WAIT_SEMAPHORE : WAIT_UNKNOWN;
}

void inspect_waits_named(struct inspection *inspection)
{
    struct report *report = inspection->report;
    for (size_t i = 0; i < report->thread_count; i++) {
        struct report_wait *wait = report->threads[i]->blocked_on;
        if (!wait)
            continue;
        const struct unfinished_wait *unfinished = &inspection->waits->unfinished[i];
        if (!wait->kind && unfinished->is_on_unknown_futex)
            wait->kind =
                kind_by_function(&report->threads[i]->stack,
                                 unfinished->may_be_semaphore && !report->notes.incomplete);
        wait->summary = wait_summarize(wait, &report->arena);
    }
}
