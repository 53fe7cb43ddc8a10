#include "backtracer/cli/alarm/alarm_report.h"

#include <bsd/string.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <time.h>

#include "backtracer/cli/dump/inquiry.h"
#include "backtracer/report/fingerprint_marks.h"

enum {
    /* An attempt needs twice its floor to start, and is ended at it. */
    STACKS_FLOOR_BYTES = 1 << 20,
    HEAP_FLOOR_BYTES = 3 << 20,
    STACKS_FLOOR_DIVISOR = 16, /* of the headroom at its start, if that gives more */
    HEAP_FLOOR_DIVISOR = 8,
    STACKS_GRACE_MS = 300,
    DEADLINE_GRACE_MS = 1500,
};

struct making {
    struct inquiry inquiry; /* first, so that its callback finds the rest */
    const struct alarm *alarm;
    struct tree_member subject;
    struct target moment; /* the process, and when the mark was passed */
    struct options needs;
    struct deadline deadline;
    struct claim *claim;
    struct pipeline *stacks;
};

/* The stacks are only a sample, so all of one program's alarms count as one bug. */
static void set_fingerprint(struct report *report)
{
    uint64_t hash = fnv_add_text(FNV_OFFSET, report_kind_names[report->kind]);
    hash = fnv_add_text(fnv_add_text(hash, report->service), report->process_name);
    report->fingerprint = arena_format(&report->arena, "%016" PRIx64, hash);
    report->fingerprint_basis = BASIS_NAMES;
}

static const char *label(const char *given)
{
    return *given ? given : NULL;
}

static void deliver(struct making *making, struct pipeline *pipeline)
{
    const struct alarm *alarm = making->alarm;
    struct report *report = &pipeline->report;
    report->kind = REPORT_MEMORY;
    report->memory = alarm->use;
    report->memory.process = making->subject.bytes;
    /* A process that has no hook has no labels of its own. */
    report->service = report->service ? report->service : label(alarm->options->service);
    report->release = report->release ? report->release : label(alarm->options->release);
    report->environment =
        report->environment ? report->environment : label(alarm->options->environment);
    set_fingerprint(report);
    struct target *target = pipeline->target;
    bool must_sanitize = pipeline->options.sanitize;
    pipeline->target = &making->moment;
    pipeline->options = *alarm->options;
    pipeline->options.sanitize |= must_sanitize;
    alarm->outlet.deliver(pipeline);
    pipeline->target = target;
}

static void inquire(struct making *making)
{
    struct inquiry *inquiry = &making->inquiry;
    inquiry->pid = making->subject.pid;
    inquiry->request.is_kin = true;
    inquiry->is_traced_already = making->subject.is_traced;
    int left_ms = deadline_poll_timeout(making->deadline);
    inquiry->needs.deadline_ms = left_ms < 0 ? OPTION_UNLIMITED : MAX(left_ms, 1);
    /* A size that was given may lower the budget, but not raise it past what is free. */
    if ((uint64_t)inquiry->needs.max_memory > memory_budget_for(OPTION_AUTO).ceiling)
        inquiry->needs.max_memory = OPTION_AUTO;
    AUTO_BUFFER struct buffer problem = {0};
    inquiry_run(inquiry, &problem);
    strlcpy(making->claim->problem, buffer_text(&problem), sizeof making->claim->problem);
}

static const char *take_heap(struct inquiry *inquiry, struct pipeline *pipeline)
{
    struct making *making = (struct making *)inquiry;
    const struct report *from = &pipeline->report;
    struct report *into = &making->stacks->report;
    if (!from->heap_summary)
        return "says nothing of the heap";
    into->heap_summary = from->heap_summary;
    for (const struct note *note = from->notes.all; note < from->notes.all + from->notes.count;
         note++) {
        if (note_has_trait(note, TRAIT_HEAP))
            notes_add(&into->notes, note->code, "%s", note->text);
        into->notes.incomplete |= note->code == NOTE_HEAP_PARTIAL;
    }
    claim_take(making->claim);
    deliver(making, making->stacks);
    return NULL;
}

static bool ignore_progress(void *argument, const char *words)
{
    (void)argument;
    (void)words;
    return true;
}

static void read_heap(void *argument)
{
    struct making *making = argument;
    struct options needs = making->needs;
    needs.symbolicate = SYMBOLICATE_OFF;
    needs.variables = VARIABLES_NO;
    needs.unwind = UNWIND_FAST;
    needs.limit = 2;
    needs.top = 0;
    making->inquiry = (struct inquiry){.needs = needs,
                                       .request.is_about_heap = true,
                                       .show = take_heap,
                                       .heap.hear_progress = ignore_progress};
    inquire(making);
}

static const char *take_stacks(struct inquiry *inquiry, struct pipeline *pipeline)
{
    struct making *making = (struct making *)inquiry;
    const struct alarm *alarm = making->alarm;
    if (!pipeline->report.thread_count)
        return "it ended while it was being read";
    making->stacks = pipeline;
    /* A program that goes on growing must not be killed with the stacks still unwritten. */
    int64_t headroom = gauge_headroom(alarm->gauge);
    struct attempt attempt = {
        making->claim,
        alarm->gauge,
        alarm->program,
        MAX(HEAP_FLOOR_BYTES, headroom / HEAP_FLOOR_DIVISOR),
        making->deadline,
        .subject = making->subject.pid,
        .subject_bytes_max = memory_of_process(making->subject.pid) + headroom / 3,
    };
    enum attempt_outcome outcome = attempt_run(&attempt, read_heap, making);
    if (outcome == ATTEMPT_CLAIMED)
        return NULL;
    notes_add(&pipeline->report.notes,
              outcome == ATTEMPT_LACKED_MEMORY ? NOTE_MEMORY : NOTE_HEAP_UNKNOWN,
              "the heap is left out: %s", making->claim->problem);
    pipeline->report.notes.incomplete |= outcome == ATTEMPT_LACKED_MEMORY;
    claim_take(making->claim);
    deliver(making, pipeline);
    return NULL;
}

static void read_stacks(void *argument)
{
    struct making *making = argument;
    making->inquiry = (struct inquiry){.needs = making->needs,
                                       .request.holds_process = making->alarm->is_urgent,
                                       .show = take_stacks};
    inquire(making);
}

static void describe_moment(struct making *making)
{
    struct target *moment = &making->moment;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    moment->event = (struct event){EVENT_DUMP, .monotonic_ns = monotonic_ns(),
                                   .realtime_ns = now.tv_sec * NS_PER_SECOND + now.tv_nsec};
    moment->pid = making->subject.pid ? making->subject.pid : making->alarm->program->pid;
    strlcpy(moment->name, making->subject.name, sizeof moment->name);
    gethostname(moment->hostname, sizeof moment->hostname - 1);
}

/* Returns the code of the note that says why not, or NOTE_UNKNOWN once the report is out. */
static enum note_code try_stacks(struct making *making)
{
    const struct alarm *alarm = making->alarm;
    if (!making->subject.pid) {
        strlcpy(making->claim->problem, "/proc shows none of the program's processes",
                sizeof making->claim->problem);
        return NOTE_NO_PROC;
    }
    int64_t allowed_ms = alarm->options->deadline_ms;
    struct attempt attempt = {
        making->claim,
        alarm->gauge,
        alarm->program,
        MAX(STACKS_FLOOR_BYTES, gauge_headroom(alarm->gauge) / STACKS_FLOOR_DIVISOR),
        allowed_ms < 0 ? DEADLINE_NEVER : deadline_after(making->deadline.at_ns, DEADLINE_GRACE_MS),
        STACKS_GRACE_MS,
    };
    static const enum note_code codes[] = {[ATTEMPT_CLAIMED] = NOTE_UNKNOWN,
                                           [ATTEMPT_FAILED] = NOTE_STEP_FAILED,
                                           [ATTEMPT_LACKED_MEMORY] = NOTE_MEMORY};
    return codes[attempt_run(&attempt, read_stacks, making)];
}

void alarm_report(const struct alarm *alarm)
{
    process_tree_refresh(&alarm->gauge->tree);
    struct making making = {.alarm = alarm, .subject = process_tree_largest(&alarm->gauge->tree)};
    describe_moment(&making);
    CLEANUP(pipeline_deinit) struct pipeline bare;
    pipeline_init(&bare, &making.moment);
    bare.options = *alarm->options;
    alarm->outlet.prepare(&bare);
    making.needs = bare.needs;
    making.needs.threads = THREADS_ALL;
    making.deadline = bare.deadline;

    making.claim =
        mmap(NULL, sizeof *making.claim, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool has_claim = making.claim != MAP_FAILED;
    enum note_code code = has_claim ? try_stacks(&making) : NOTE_MEMORY;
    if (code != NOTE_UNKNOWN) {
        inspect_event(&bare.inspection);
        notes_add(&bare.report.notes, code, "the stacks and the heap are left out: %s",
                  has_claim ? making.claim->problem : "there is too little memory to spare");
        bare.report.notes.incomplete = true;
        deliver(&making, &bare);
    }
    if (has_claim)
        munmap(making.claim, sizeof *making.claim);
}
