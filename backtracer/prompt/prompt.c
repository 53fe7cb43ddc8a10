#include "backtracer/prompt/prompt.h"

#include <inttypes.h>

#include "backtracer/base/guard.h"
#include "backtracer/prompt/commands.h"

enum {
    MS_PER_SECOND = 1000
};

bool prompt_is_wanted(const struct options *options, int output)
{
    return options->interactive == WHEN_YES || (options->interactive == WHEN_TTY && isatty(output));
}

void prompt_add_needs(struct options *needs)
{
    needs->threads = THREADS_ALL;
    needs->registers = REGISTERS_ALL;
    needs->images = IMAGES_ALL;
}

static void send_reply(struct session *session, struct deadline deadline)
{
    terminal_write(&session->terminal, &session->reply, deadline);
    buffer_truncate(&session->reply, 0);
}

static bool is_yes(int key)
{
    return key == '\n' || key == ' ' || key == 'd' || key == 'D';
}

static bool is_no(int key)
{
    return key == 'q' || key == 'Q' || key == KEY_GONE || key == KEY_INTERRUPT || key == KEY_END ||
           key == KEY_QUIT;
}

/* False if nobody wants the prompt. A key may stand for its first line. */
static bool count_down(struct session *session)
{
    struct deadline end = deadline_after(monotonic_ns(), session->options.prompt_timeout_ms);
    terminal_set_mode(&session->terminal, TERMINAL_KEYS);
    int key = KEY_NONE;
    while (!is_yes(key) && !is_no(key) && !deadline_passed(end)) {
        struct deadline tick = end;
        buffer_add(&session->reply, "\rPress Enter to look around, D for gdb, or Q to quit");
        if (session->options.prompt_timeout_ms != OPTION_UNLIMITED) {
            int64_t whole_seconds = (end.at_ns - monotonic_ns()) / NS_PER_SECOND;
            tick.at_ns -= whole_seconds * NS_PER_SECOND;
            buffer_format(&session->reply, " (%" PRId64 " s) ", whole_seconds + 1);
        }
        send_reply(session, end);
        key = terminal_read_key(&session->terminal, tick);
    }
    buffer_add(&session->reply, "\n");
    send_reply(session, deadline_after(monotonic_ns(), MS_PER_SECOND));
    if (key == 'd' || key == 'D')
        buffer_add(&session->line, "debug");
    return is_yes(key);
}

static void converse(void *argument)
{
    struct session *session = argument;
    if (!count_down(session))
        return;
    terminal_set_mode(&session->terminal, TERMINAL_LINES);
    if (!session->line.length)
        buffer_add(&session->reply, "Type 'help' for the commands.\n");
    do {
        enum guard_outcome outcome = guard_run(commands_run, session);
        if (session->is_over)
            return;
        if (outcome != GUARD_FINISHED)
            buffer_format(&session->reply, "\nThe command %s.\n", guard_outcome_text(outcome));
        buffer_add(&session->reply, "(inquest) ");
        send_reply(session, DEADLINE_NEVER);
    } while (terminal_read_line(&session->terminal, &session->line));
}

void prompt_offer(int terminal, struct inspection *inspection, const struct options *options,
                  struct memory_budget memory)
{
    struct report *report = inspection->report;
    struct target *target = inspection->process->target;
    struct session session = {
        .inspection = inspection, .report = report, .memory = memory, .options = *options};
    if (!report->thread_count || !terminal_borrow(&session.terminal, terminal, target))
        return;
    guard_run(converse, &session);
    terminal_give_back(&session.terminal);
    address_table_deinit(&session.has_variables);
    buffer_deinit(&session.line);
    buffer_deinit(&session.reply);
}
