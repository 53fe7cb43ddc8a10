#include "backtracer/unwind/code_walk.h"

#include "backtracer/arch/arch.h"
#include "backtracer/unwind/guess.h"

enum {
    PATHS_MAX = 384,
    INSTRUCTIONS_MAX = 4096,
    PROBE_STEP = 4096,
};

/* One way through the code. A value that is not known is 0. */
struct path {
    uint64_t pc, sp, fp;
    uint64_t pushed_at, pushed_fp; /* where this path saved the frame pointer, and as what */
    uint64_t sp_in_call;           /* at the latest call */
    uint64_t probed_at;            /* the latest instruction that lowered sp by just a page */
};

struct code_walk {
    struct process *process;
    const struct registers *goal; /* NULL: a return. Without an sp: its pc at any depth */
    struct path paths[PATHS_MAX]; /* a queue that also remembers where we have been */
    size_t path_count;
    size_t instruction_count;
    bool has_gaps;
};

static void add_path(struct code_walk *walk, struct path path, uint64_t pc)
{
    path.pc = pc;
    for (size_t i = 0; i < walk->path_count; i++) {
        if (walk->paths[i].pc == pc && walk->paths[i].sp == path.sp)
            return;
    }
    if (walk->path_count < PATHS_MAX)
        walk->paths[walk->path_count++] = path;
    else
        walk->has_gaps = true;
}

static uint64_t moved(uint64_t pointer, uint64_t distance)
{
    return pointer ? pointer + distance : 0;
}

static uint64_t word_at(const struct code_walk *walk, uint64_t address)
{
    uint64_t word;
    return address && page_cache_read_word(walk->process->memory, address, &word) ? word : 0;
}

/* Only the first can be of the caller's value. */
static void store_frame_pointer(struct path *path, uint64_t slot)
{
    if (!path->pushed_at) {
        path->pushed_at = slot;
        path->pushed_fp = path->fp;
    }
}

static void load_frame_pointer(const struct code_walk *walk, struct path *path, uint64_t slot)
{
    bool is_ours = slot == path->pushed_at;
    path->fp = is_ours ? path->pushed_fp : word_at(walk, slot);
    path->pushed_at = is_ours ? 0 : path->pushed_at;
}

static void apply(const struct code_walk *walk, struct path *path, struct effect effect)
{
    path->pc += effect.size;
    switch (effect.kind) {
    case EFFECT_CALL:
        path->sp_in_call = path->sp;
        break;
    case EFFECT_ADD_TO_SP:
        path->sp = moved(path->sp, effect.operand);
        break;
    case EFFECT_LOSE_SP:
        path->sp = 0;
        break;
    case EFFECT_SP_FROM_FP:
        path->sp = moved(path->fp, effect.operand);
        break;
    case EFFECT_FP_FROM_SP:
        path->fp = path->sp;
        break;
    case EFFECT_PUSH_FP:
        path->sp = moved(path->sp, -sizeof path->fp);
        store_frame_pointer(path, path->sp);
        break;
    case EFFECT_STORE_FP:
        store_frame_pointer(path, moved(path->sp, effect.operand));
        break;
    case EFFECT_LOAD_FP:
        load_frame_pointer(walk, path, moved(path->sp, effect.operand));
        break;
    case EFFECT_LEAVE:
        path->sp = path->fp;
        __attribute__((fallthrough));
    case EFFECT_POP_FP:
        load_frame_pointer(walk, path, path->sp);
        path->sp = moved(path->sp, sizeof path->fp);
        break;
    default:
        break;
    }
}

static bool is_at_goal(const struct code_walk *walk, const struct path *path)
{
    const struct registers *goal = walk->goal;
    if (!goal || path->pc != goal->values[arch.pc])
        return false;
    if (!registers_has(goal, (uint64_t)arch.sp))
        return true;
    return path->sp ? path->sp == goal->values[arch.sp]
                    : path->fp && path->fp == goal->values[arch.fp];
}

/*
 * After a call that never returns comes the next function, which returns with the stack pointer
 * that it found. A real return gives back the caller's frame first.
 */
static bool is_sound_return(const struct code_walk *walk, const struct path *path)
{
    return !walk->goal && path->sp > path->sp_in_call &&
           guess_is_return_address(walk->process, word_at(walk, path->sp));
}

/* Goes on until the path ends or forks. True if it ends where the walk should. */
static bool follow(struct code_walk *walk, struct path *path)
{
    while (!is_at_goal(walk, path)) {
        struct effect effect = arch.code->effect_at(walk->process->memory, path->pc);
        if (effect.kind == EFFECT_UNKNOWN || ++walk->instruction_count > INSTRUCTIONS_MAX) {
            walk->has_gaps = true;
            return false;
        }
        /* A computed jump is a switch, or a tail call and so as good as a return. */
        bool is_computed = effect.kind == EFFECT_JUMP && !effect.operand;
        walk->has_gaps |= is_computed;
        if (effect.kind == EFFECT_RETURN || is_computed)
            return is_sound_return(walk, path);
        if (effect.kind == EFFECT_TRAP)
            return false;
        /* Stack clash protection makes a large frame in a loop, whose turns we cannot count. */
        if (effect.kind == EFFECT_ADD_TO_SP && -effect.operand == PROBE_STEP)
            path->probed_at = path->pc;
        if (effect.kind == EFFECT_BRANCH && effect.operand == path->probed_at)
            path->sp = 0;
        if (effect.kind == EFFECT_BRANCH)
            add_path(walk, *path, path->pc + effect.size);
        if (effect.kind == EFFECT_BRANCH || effect.kind == EFFECT_JUMP) {
            add_path(walk, *path, effect.operand);
            return false;
        }
        apply(walk, path, effect);
    }
    return true;
}

/* Breadth first: a short way has fewer chances to go astray. `path` is the start, then the end. */
static enum code_verdict search(struct process *process, const struct registers *goal,
                                struct path *path)
{
    struct code_walk walk = {process, goal, {*path}, .path_count = 1};
    for (size_t i = 0; i < walk.path_count; i++) {
        *path = walk.paths[i];
        if (follow(&walk, path))
            return CODE_CONFIRMS;
    }
    return walk.has_gaps ? CODE_CANNOT_TELL : CODE_REFUTES;
}

static uint64_t frame_pointer_of(const struct registers *frame)
{
    return registers_has(frame, (uint64_t)arch.fp) ? frame->values[arch.fp] : 0;
}

bool code_walk_to_return(struct process *process, const struct registers *frame, bool is_in_call,
                         struct frame_exit *exit)
{
    uint64_t sp = frame->values[arch.sp];
    struct path path = {frame->values[arch.pc], sp, frame_pointer_of(frame),
                        .sp_in_call = is_in_call ? sp : 0};
    if (!arch.code || search(process, NULL, &path) != CODE_CONFIRMS || path.sp < sp)
        return false;
    *exit = (struct frame_exit){path.sp, path.fp};
    return true;
}

enum code_verdict code_walk_from_call(struct process *process, const struct registers *frame,
                                      uint64_t return_address, struct frame_exit *exit)
{
    exit->frame_pointer = frame_pointer_of(frame);
    struct path path = {arch.code ? arch.code->callee(process->memory, return_address) : 0,
                        exit->return_slot};
    if (!process_is_executable(process, path.pc))
        return CODE_CANNOT_TELL;
    enum code_verdict verdict = search(process, frame, &path);
    if (verdict == CODE_CONFIRMS && path.pushed_at &&
        !page_cache_read_word(process->memory, path.pushed_at, &exit->frame_pointer))
        exit->frame_pointer = 0;
    return verdict;
}

uint64_t code_walk_frame_pointer(struct process *process, const struct registers *frame,
                                 uint64_t entry)
{
    struct registers goal = {0};
    registers_set(&goal, arch.pc, frame->values[arch.pc]);
    /* Any start will do, since only the distance between the two pointers counts. */
    uint64_t sp = frame->values[arch.sp];
    struct path path = {entry, sp};
    if (!arch.code || !entry || search(process, &goal, &path) != CODE_CONFIRMS || !path.sp ||
        !path.fp)
        return 0;
    return sp + (path.fp - path.sp);
}
