#include "backtracer/prompt/commands.h"

#include <bsd/stdlib.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "backtracer/base/options/option_help.h"
#include "backtracer/output/text/outline.h"
#include "backtracer/output/text/registers.h"
#include "backtracer/output/text/style.h"
#include "backtracer/output/text/text.h"
#include "backtracer/output/text/threads.h"
#include "backtracer/prompt/debugger.h"
#include "backtracer/prompt/values.h"

enum {
    BYTES_PER_ROW = 16,
    MEMORY_USUAL = 64,
    MEMORY_MAX = 64 * 1024
};

/* The options that still matter once the report has been made. */
static const char *const settable[] = {"preset", "limit", "top", "source", "color", "variables"};

PRINTF_LIKE(2) static void refuse(struct session *session, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add(&session->reply, &session->view,
             arena_vformat(&session->report->arena, format, arguments));
    va_end(arguments);
    buffer_add(&session->reply, "\n");
}

static const struct report_thread *selected_thread(const struct session *session)
{
    return session->report->threads[session->selected];
}

static void show_thread(struct session *session, size_t index)
{
    if (session->options.variables != VARIABLES_NO)
        values_load(session, index);
    text_threads_add_one(&session->reply, &session->view, session->report->threads[index]);
}

static void backtrace(struct session *session)
{
    const char *which = session->words[1];
    if (!which) {
        show_thread(session, session->selected);
    } else if (strcasecmp(which, "all") == 0) {
        for (size_t i = 0; i < session->report->thread_count; i++)
            show_thread(session, i);
    } else {
        refuse(session, "Usage: backtrace [all]. 'set limit N' sets its length.");
    }
}

/* The innermost frame would say the same of every thread that waits. */
static void add_own_function(const struct view *view, const struct stack *stack,
                             struct buffer *into)
{
    CLEANUP(outline_deinit) struct outline outline;
    outline_init(&outline, view, stack);
    size_t own = outline_first_own(&outline);
    const char *function = own < outline.count ? outline.rows[own].call.function : NULL;
    if (!function && stack->count)
        function = frame_call(stack->frames)->function;
    if (function) {
        buffer_add(into, " in ");
        text_add(into, view, function);
    }
}

/* They are numbered from 1, in the order of the report. */
static void threads(struct session *session)
{
    const struct view *view = &session->view;
    struct buffer *into = &session->reply;
    for (size_t i = 0; i < view->report->thread_count; i++) {
        const struct report_thread *thread = view->report->threads[i];
        buffer_format(into, "%c %zu: thread %d \"", i == session->selected ? '*' : ' ', i + 1,
                      thread->tid);
        text_add(into, view, thread->name ? thread->name : "");
        buffer_add(into, thread->crashed ? "\" (crashed)" : "\"");
        if (thread->script_name)
            text_print(into, view, STYLE_PLAIN, ", named \"%s\",", thread->script_name);
        add_own_function(view, &thread->stack, into);
        buffer_add(into, "\n");
    }
}

/* A number in the list wins over a thread id, which in a container may be as small. */
static size_t find_thread(const struct report *report, const char *word)
{
    long long number = strtonum(word, 1, INT32_MAX, NULL);
    if (number && (size_t)number <= report->thread_count)
        return (size_t)number - 1;
    size_t i = 0;
    while (i < report->thread_count && report->threads[i]->tid != number &&
           !(report->threads[i]->name && strcmp(report->threads[i]->name, word) == 0))
        i++;
    return i;
}

static void thread(struct session *session)
{
    const char *which = session->words[1];
    size_t index = which ? find_thread(session->report, which) : session->selected;
    if (index == session->report->thread_count) {
        refuse(session, "There is no thread '%.64s'; 'threads' lists them.", which);
        return;
    }
    session->selected = index;
    show_thread(session, index);
}

static void registers(struct session *session)
{
    if (selected_thread(session)->register_count)
        text_registers_add(&session->reply, &session->view, selected_thread(session));
    else
        refuse(session, "This thread did not stop, so its registers are unknown.");
}

static bool parse_number(const char *word, int base, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(word, &end, base);
    return isxdigit((unsigned char)*word) && !*end && !errno;
}

static bool parse_address(const struct report_thread *owner, const char *word, uint64_t *address)
{
    for (size_t i = 0; i < owner->register_count; i++) {
        *address = owner->registers[i].value;
        if (strcasecmp(word + (*word == '$' || *word == '%'), owner->registers[i].name) == 0)
            return true;
    }
    return parse_number(word, 16, address);
}

static void add_row(uint64_t address, const unsigned char *bytes, size_t count, struct buffer *into)
{
    buffer_format(into, "  0x%012" PRIx64 " ", address);
    for (size_t i = 0; i < count; i++)
        buffer_format(into, i % 4 ? "%02x" : " %02x", bytes[i]);
    for (size_t i = count; i < BYTES_PER_ROW; i++)
        buffer_add(into, i % 4 ? "  " : "   ");
    buffer_add(into, "  ");
    for (size_t i = 0; i < count; i++)
        buffer_format(into, "%c", isprint(bytes[i]) ? bytes[i] : '.');
    buffer_add(into, "\n");
}

/* Stops at the first byte that cannot be read, and says so. */
static void add_memory(struct target *target, uint64_t address, size_t size, struct buffer *into)
{
    for (size_t done = 0; done < size; done += BYTES_PER_ROW) {
        unsigned char bytes[BYTES_PER_ROW];
        size_t wanted = MIN(size - done, sizeof bytes);
        size_t count = wanted;
        while (count && !target_read(target, address + done, bytes, count))
            count--;
        if (count)
            add_row(address + done, bytes, count, into);
        if (count < wanted) {
            buffer_format(into, "Cannot read memory at 0x%" PRIx64 ".\n", address + done + count);
            return;
        }
    }
}

static void memory(struct session *session)
{
    const char *where = session->words[1];
    const char *amount = session->words[2];
    uint64_t address = 0;
    uint64_t size = MEMORY_USUAL;
    if (!where)
        refuse(session, "Usage: memory ADDRESS|REGISTER [BYTES]");
    else if (!parse_address(selected_thread(session), where, &address))
        refuse(session, "'%.64s' is neither an address in hex nor a register.", where);
    else if (amount && (!parse_number(amount, 0, &size) || !size || size > MEMORY_MAX))
        refuse(session, "'%.64s' is not a size from 1 to %d.", amount, MEMORY_MAX);
    else
        add_memory(session->terminal.target, address, size, &session->reply);
}

static void images(struct session *session)
{
    text_images_add(&session->reply, &session->view, "");
}

static void set(struct session *session)
{
    char *key = session->words[1];
    struct option_item item = {key, session->words[2], key ? option_find(key) : NULL};
    AUTO_BUFFER struct buffer problem = {0};
    for (size_t i = 0; item.spec && i < COUNT_OF(settable); i++) {
        if (strcmp(item.spec->key, settable[i]) != 0)
            continue;
        struct options changed = session->options;
        if (options_apply(&changed, &item)) {
            session->options = changed;
        } else {
            option_help_problem(&problem, &item);
            refuse(session, "%s", problem.bytes);
        }
        return;
    }
    if (item.key)
        refuse(session, "'%.64s' cannot be set here. These can:", item.key);
    for (size_t i = 0; i < COUNT_OF(settable); i++) {
        buffer_format(&session->reply, "  set %-9s ", settable[i]);
        option_help_values(&session->reply, option_find(settable[i]));
        buffer_add(&session->reply, "\n");
    }
}

static void debug(struct session *session)
{
    debugger_run(&session->terminal, &session->reply);
}

static void quit(struct session *session)
{
    session->is_over = true;
}

static void help(struct session *session);

/* An abbreviation means the first command that starts with it. */
static const struct command {
    const char *name;
    const char *alias;
    const char *arguments;
    size_t most_arguments;
    void (*run)(struct session *session);
    const char *summary;
} commands[] = {
    {"backtrace", "bt", "[all]", 1, backtrace, "the selected thread's stack, or every one"},
    {"thread", NULL, "[N|TID|NAME]", 1, thread, "select a thread"},
    {"threads", NULL, "", 0, threads, "list the threads"},
    {"locals", NULL, "[FRAME]", 1, values_locals, "a frame's arguments and locals"},
    {"print", NULL, "NAME [FRAME]", 2, values_print, "one variable, and its type"},
    {"registers", "regs", "", 0, registers, "the selected thread's registers"},
    {"memory", "x", "ADDRESS|REGISTER [BYTES]", 2, memory, "bytes, in hex and as text"},
    {"images", NULL, "", 0, images, "the executable and the libraries"},
    {"set", NULL, "[OPTION VALUE]", 2, set, "change how stacks are shown"},
    {"debug", "gdb", "", 0, debug, "attach gdb, and come back when it ends"},
    {"help", "?", "", 1, help, "this list"},
    {"quit", "exit", "", 0, quit, "let the process die; so does Ctrl-D"},
};

static void help(struct session *session)
{
    for (const struct command *at = commands; at < commands + COUNT_OF(commands); at++)
        buffer_format(&session->reply, "  %-9s %-24s  %s\n", at->name, at->arguments, at->summary);
    buffer_add(&session->reply, "The first letters of a command are enough, and so is 'bt'.\n");
}

static const struct command *find_command(struct session *session, const char *word)
{
    const char *names[COUNT_OF(commands)];
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        names[i] = commands[i].name;
        if (strncasecmp(word, names[i], strlen(word)) == 0 ||
            (commands[i].alias && strcasecmp(word, commands[i].alias) == 0))
            return &commands[i];
    }
    AUTO_BUFFER struct buffer suggestion = {0};
    suggest_word(&suggestion, word, names, COUNT_OF(names));
    refuse(session, "Unknown command '%.64s'%s 'help' lists them.", word,
           suggestion.length ? suggestion.bytes : ".");
    return NULL;
}

void commands_run(void *argument)
{
    struct session *session = argument;
    session->view = view_for(session->report, &session->options, FORMAT_TEXT, session->terminal.fd);
    session->view.options.prefix = "";
    session->view.options.registers = REGISTERS_NONE;
    session->view.options.images = IMAGES_ALL;

    char **words = memset(session->words, 0, sizeof session->words);
    size_t count = 0;
    for (char *rest = session->line.bytes, *word; (word = strsep(&rest, " \t="));) {
        if (*word && count < WORDS_MAX)
            words[count++] = word;
    }
    const struct command *command = count ? find_command(session, words[0]) : NULL;
    if (command && count - 1 > command->most_arguments)
        refuse(session, "Usage: %s %s", command->name, command->arguments);
    else if (command)
        command->run(session);
}
