#include "backtracer/unwind/code_walk.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/unwind/code_path.h"
#include "backtracer/unwind/guess.h"

enum {
    PATHS_MAX = 384,
    INSTRUCTIONS_MAX = 4096,
    PROBE_LOOP_MAX = 32, /* bytes */
    /* What generated code may add to a frame that it has taken over. */
    BORROWED_SLACK = 512,
};

enum walk_goal {
    GOAL_EXIT,   /* a return, or a computed jump that is as good */
    GOAL_RETURN, /* a return alone */
    GOAL_FRAME,  /* the pc and the sp of `frame` */
    GOAL_PC,     /* its pc, from a start whose sp is made up */
    GOAL_JUMP,   /* a computed jump, by which the code of `frame` can have been entered */
};

struct code_walk {
    struct process *process;
    enum walk_goal goal;
    const struct registers *frame;
    struct code_path *paths; /* a queue that also remembers where we have been */
    size_t path_count;
    size_t instruction_count;
    bool has_gaps;
};

static void add_path(struct code_walk *walk, const struct code_path *path, uint64_t pc)
{
    for (size_t i = 0; i < walk->path_count; i++) {
        if (walk->paths[i].pc == pc && walk->paths[i].values[arch.sp] == path->values[arch.sp])
            return;
    }
    if (walk->path_count == PATHS_MAX) {
        walk->has_gaps = true;
        return;
    }
    walk->paths[walk->path_count] = *path;
    walk->paths[walk->path_count++].pc = pc;
}

static bool is_at_goal(const struct code_walk *walk, const struct code_path *path)
{
    const struct registers *frame = walk->frame;
    if ((walk->goal != GOAL_FRAME && walk->goal != GOAL_PC) || path->pc != frame->values[arch.pc])
        return false;
    uint64_t sp = path->values[arch.sp], fp = path->values[arch.fp];
    return walk->goal == GOAL_PC ||
           (sp ? sp == frame->values[arch.sp] : fp && fp == frame->values[arch.fp]);
}

/* HotSpot's interpreter pushes the address at which it goes on, and jumps to a compiled method. */
static bool can_be_returned_to(const struct code_walk *walk, uint64_t address)
{
    return guess_is_return_address(walk->process, address) ||
           (walk->goal == GOAL_RETURN && process_is_executable(walk->process, address - 1) &&
            !process_image_at(walk->process, address - 1));
}

/* For a path that has come to a return or to a computed jump. */
static bool ends_at_goal(const struct code_walk *walk, const struct code_path *path, bool is_return)
{
    uint64_t sp = path->values[arch.sp], address;
    if (walk->goal == GOAL_JUMP)
        return !is_return && (sp == walk->paths[0].values[arch.sp] ||
                              sp - walk->frame->values[arch.sp] <= BORROWED_SLACK);
    /*
     * After a call that never returns comes the next function, which returns with the stack pointer
     * that it found. A real return gives back the caller's frame first.
     */
    return (walk->goal == GOAL_EXIT || (walk->goal == GOAL_RETURN && is_return)) &&
           sp > path->sp_in_call && page_cache_read_word(walk->process->memory, sp, &address) &&
           can_be_returned_to(walk, address);
}

/* Stack clash protection makes a large frame in a loop, which runs until sp is at its limit. */
static void branch(struct code_walk *walk, struct code_path *path, struct effect effect)
{
    bool has_limit = path->previous.kind == EFFECT_COMPARE_SP && effect.operand < path->pc &&
                     path->pc - effect.operand <= PROBE_LOOP_MAX;
    bool is_probe = has_limit || effect.operand == path->probed_at;
    if (is_probe)
        path->values[arch.sp] = has_limit ? path->values[path->previous.reg] : 0;
    path->previous = effect;
    add_path(walk, path, path->pc + effect.size);
    if (!is_probe)
        add_path(walk, path, effect.operand);
}

/* Goes on until the path ends or forks. True if it ends where the walk should. */
static bool follow(struct code_walk *walk, struct code_path *path)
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
            return ends_at_goal(walk, path, !is_computed);
        if (effect.kind == EFFECT_BRANCH)
            branch(walk, path, effect);
        if (effect.kind == EFFECT_JUMP)
            add_path(walk, path, effect.operand);
        if (effect.kind == EFFECT_TRAP || effect.kind == EFFECT_BRANCH ||
            effect.kind == EFFECT_JUMP)
            return false;
        code_path_apply(walk->goal == GOAL_PC ? NULL : walk->process->memory, path, effect);
        path->pc += effect.size;
    }
    return true;
}

/* Breadth first: a short way has fewer chances to go astray. `path` is the start, then the end. */
static enum code_verdict search(struct process *process, enum walk_goal goal,
                                const struct registers *frame, struct code_path *path)
{
    AUTO_FREE struct code_path *paths = alloc_check(malloc(PATHS_MAX * sizeof *paths));
    paths[0] = *path;
    struct code_walk walk = {process, goal, frame, paths, .path_count = 1};
    for (size_t i = 0; i < walk.path_count; i++) {
        *path = paths[i];
        if (follow(&walk, path))
            return CODE_CONFIRMS;
    }
    return walk.has_gaps ? CODE_CANNOT_TELL : CODE_REFUTES;
}

static struct code_path path_from(uint64_t pc, uint64_t sp)
{
    struct code_path path = {pc};
    path.values[arch.sp] = sp;
    return path;
}

enum code_verdict code_walk_to_return(struct process *process, const struct registers *frame,
                                      bool is_in_call, struct frame_exit *exit)
{
    if (!arch.code)
        return CODE_CANNOT_TELL;
    uint64_t sp = frame->values[arch.sp];
    struct code_path path = {frame->values[arch.pc], .sp_in_call = is_in_call ? sp : 0};
    for (size_t reg = 0; reg < EFFECT_REGISTERS; reg++)
        path.values[reg] = registers_can_unwind_by(frame, reg) ? frame->values[reg] : 0;
    /* Generated code jumps to computed places at any depth. */
    enum walk_goal goal = process_image_at(process, path.pc) ? GOAL_EXIT : GOAL_RETURN;
    enum code_verdict verdict = search(process, goal, frame, &path);
    if (verdict != CODE_CONFIRMS)
        return verdict;
    exit->return_slot = path.values[arch.sp];
    exit->frame_pointer = path.values[arch.fp];
    memcpy(exit->values, path.values, sizeof exit->values);
    return exit->return_slot < sp ? CODE_CANNOT_TELL : CODE_CONFIRMS;
}

static enum code_verdict search_callee(struct process *process, enum walk_goal goal,
                                       const struct registers *frame, uint64_t return_address,
                                       uint64_t return_slot, struct code_path *path)
{
    if (!arch.code)
        return CODE_CANNOT_TELL;
    *path = path_from(arch.code->callee(process->memory, return_address), return_slot);
    return process_is_executable(process, path->pc) ? search(process, goal, frame, path)
                                                    : CODE_CANNOT_TELL;
}

enum code_verdict code_walk_from_call(struct process *process, const struct registers *frame,
                                      uint64_t return_address, struct frame_exit *exit)
{
    struct code_path path = {0};
    enum code_verdict verdict =
        search_callee(process, GOAL_FRAME, frame, return_address, exit->return_slot, &path);
    uint64_t *fp = &exit->frame_pointer;
    *fp = registers_has(frame, (uint64_t)arch.fp) ? frame->values[arch.fp] : 0;
    if (verdict == CODE_CONFIRMS && path.fp_saved_at &&
        !page_cache_read_word(process->memory, path.fp_saved_at, fp))
        *fp = 0;
    return verdict;
}

bool code_walk_jumps_away(struct process *process, const struct registers *frame,
                          uint64_t return_address, uint64_t return_slot)
{
    struct code_path path = {0};
    return search_callee(process, GOAL_JUMP, frame, return_address, return_slot, &path) ==
           CODE_CONFIRMS;
}

uint64_t code_walk_frame_pointer(struct process *process, const struct registers *frame,
                                 uint64_t entry)
{
    if (!arch.code || !entry)
        return 0;
    /* Any start will do, since only the distance between the two pointers counts. */
    uint64_t sp = frame->values[arch.sp];
    struct code_path path = path_from(entry, sp);
    if (search(process, GOAL_PC, frame, &path) != CODE_CONFIRMS || !path.values[arch.sp] ||
        !path.values[arch.fp])
        return 0;
    return sp + (path.values[arch.fp] - path.values[arch.sp]);
}
