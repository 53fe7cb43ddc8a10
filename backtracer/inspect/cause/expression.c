/* What becomes of the question about a fault: its answer, or else what can be answered later. */
#include <string.h>

#include "backtracer/inspect/cause/evidence.h"
#include "backtracer/inspect/cause/loaded_code.h"
#include "backtracer/symbols/call_facts.h"
#include "backtracer/symbols/expression/lead_up.h"

static const struct site *site_of_frame(const struct stack *stack, size_t index)
{
    for (const struct frame *frame = stack->frames; frame < stack->frames + stack->count; frame++) {
        if (frame->index == index && frame_is_machine(frame))
            return frame->site;
    }
    return NULL;
}

/* A function may hand its work to another by a jump, with other arguments. */
static bool is_in_callee(const struct evidence *evidence, const struct question *question)
{
    const struct answer *answer = &question->answer;
    const struct site *site =
        question->callee_depth < 0
            ? NULL
            : site_of_frame(evidence->stack,
                            evidence->first_frame + (size_t)question->callee_depth);
    for (size_t i = 0; site && site->facts && i < site->facts->symbols.count; i++) {
        const char *symbol = site->facts->symbols.names[i];
        size_t length = strcspn(symbol, "@");
        if (strncmp(symbol, answer->callee, length) == 0 && !answer->callee[length])
            return true;
    }
    return answer->is_callee_known;
}

static void keep_for_later(const struct evidence *evidence, struct question *question)
{
    const struct stack *stack = evidence->stack;
    const struct site *site = NULL;
    for (size_t i = 0; !(site && site->image == question->image); i++) {
        if (i > QUESTION_FRAMES_MAX)
            return;
        site = site_of_frame(stack, evidence->first_frame + i);
    }
    if ((site->call_count && site->calls->file) || !question->image->build_id)
        return;
    CLEANUP(arena_deinit) struct arena arena = {0};
    uint64_t address = question->offset + (site->address - site->offset);
    const struct image *image = process_image_at(evidence->process, address);
    struct code code;
    if (image && loaded_code_decode(evidence->process, address, CODE_SIZE_MAX, &code, &arena))
        question->lead_up =
            lead_up_write(question, &code, image->end - image->bias, &evidence->report->arena);
}

void diagnose_expression(const struct evidence *evidence, struct question *question)
{
    struct report_cause *cause = &evidence->report->cause;
    if (!question || !cause_fits_operand(cause, question->operand))
        return;
    const struct answer *answer = &question->answer;
    if (question->operand == FAULT_ARGUMENT &&
        (!answer->callee || !is_in_callee(evidence, question)))
        return;
    cause->question = question;
    if (!cause_take_answer(cause, evidence->stack, &evidence->report->arena))
        keep_for_later(evidence, question);
}
