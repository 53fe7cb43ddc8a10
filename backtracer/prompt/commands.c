#include "backtracer/prompt/commands.h"

#include <bsd/stdlib.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "backtracer/base/options/option_help.h"
#include "backtracer/output/text/registers.h"
#include "backtracer/output/text/style.h"
#include "backtracer/output/text/text.h"
#include "backtracer/output/text/threads.h"
#include "backtracer/prompt/debugger.h"
#include "backtracer/prompt/listings.h"

enum {
    ARGUMENTS_MAX = 2,
    MEMORY_USUAL = 64,
    MEMORY_MAX = 64 * 1024
};

/* The options that still matter once the report has been made. */
static const char *const settable[] = {"preset", "limit", "top", "source", "color"};

static struct view view_of(const struct session *session)
{
    struct view view =
        view_for(session->report, &session->options, FORMAT_TEXT, session->terminal.fd);
    view.options.prefix = "";
    view.options.registers = REGISTERS_NONE;
    view.options.images = IMAGES_ALL;
    return view;
}

PRINTF_LIKE(2) static void refuse(struct session *session, const char *format, ...)
{
    struct view view = view_of(session);
    va_list arguments;
    va_start(arguments, format);
    text_add(&session->reply, &view, arena_vformat(&session->report->arena, format, arguments));
    va_end(arguments);
    buffer_add(&session->reply, "\n");
}

static const struct report_thread *selected_thread(const struct session *session)
{
    return session->report->threads[session->selected];
}

static void backtrace(struct session *session, char **words)
{
    struct view view = view_of(session);
    bool of_all = words[0] && strcasecmp(words[0], "all") == 0;
    if (words[0] && !of_all) {
        refuse(session, "Usage: backtrace [all]. 'set limit N' sets its length.");
        return;
    }
    for (size_t i = 0; i < session->report->thread_count; i++) {
        if (of_all || i == session->selected)
            text_threads_add_one(&session->reply, &view, session->report->threads[i]);
    }
}

static void threads(struct session *session, char **words)
{
    (void)words;
    struct view view = view_of(session);
    listing_of_threads(&view, session->selected, &session->reply);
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

static void thread(struct session *session, char **words)
{
    size_t index = words[0] ? find_thread(session->report, words[0]) : session->selected;
    if (index == session->report->thread_count) {
        refuse(session, "There is no thread '%.64s'; 'threads' lists them.", words[0]);
        return;
    }
    session->selected = index;
    backtrace(session, (char *[]){NULL});
}

static void registers(struct session *session, char **words)
{
    (void)words;
    struct view view = view_of(session);
    if (selected_thread(session)->register_count)
        text_registers_add(&session->reply, &view, selected_thread(session));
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

static void memory(struct session *session, char **words)
{
    uint64_t address = 0;
    uint64_t size = MEMORY_USUAL;
    if (!words[0])
        refuse(session, "Usage: memory ADDRESS|REGISTER [BYTES]");
    else if (!parse_address(selected_thread(session), words[0], &address))
        refuse(session, "'%.64s' is neither an address in hex nor a register.", words[0]);
    else if (words[1] && (!parse_number(words[1], 0, &size) || !size || size > MEMORY_MAX))
        refuse(session, "'%.64s' is not a size from 1 to %d.", words[1], MEMORY_MAX);
    else
        listing_of_memory(session->terminal.target, address, size, &session->reply);
}

static void images(struct session *session, char **words)
{
    (void)words;
    struct view view = view_of(session);
    text_images_add(&session->reply, &view, "");
}

static void set(struct session *session, char **words)
{
    struct option_item item = {words[0], words[1], words[0] ? option_find(words[0]) : NULL};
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
        buffer_format(&session->reply, "  set %-7s ", settable[i]);
        option_help_values(&session->reply, option_find(settable[i]));
        buffer_add(&session->reply, "\n");
    }
}

static void debug(struct session *session, char **words)
{
    (void)words;
    debugger_run(&session->terminal, &session->reply);
}

static void quit(struct session *session, char **words)
{
    (void)words;
    session->is_over = true;
}

static void help(struct session *session, char **words);

/* An abbreviation means the first command that starts with it. */
static const struct command {
    const char *name;
    const char *alias;
    const char *arguments;
    size_t most_arguments;
    void (*run)(struct session *session, char **words);
    const char *summary;
} commands[] = {
    {"backtrace", "bt", "[all]", 1, backtrace, "the selected thread's stack, or every one"},
    {"thread", NULL, "[N|TID|NAME]", 1, thread, "select a thread"},
    {"threads", NULL, "", 0, threads, "list the threads"},
    {"registers", "regs", "", 0, registers, "the selected thread's registers"},
    {"memory", "x", "ADDRESS|REGISTER [BYTES]", 2, memory, "bytes, in hex and as text"},
    {"images", NULL, "", 0, images, "the executable and the libraries"},
    {"set", NULL, "[OPTION VALUE]", 2, set, "change how stacks are shown"},
    {"debug", "gdb", "", 0, debug, "attach gdb, and come back when it ends"},
    {"help", "?", "", 1, help, "this list"},
    {"quit", "exit", "", 0, quit, "let the process die; so does Ctrl-D"},
};

static void help(struct session *session, char **words)
{
    (void)words;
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

void commands_run(struct session *session)
{
    char *words[ARGUMENTS_MAX + 2] = {0};
    size_t count = 0;
    for (char *rest = session->line.bytes, *word; (word = strsep(&rest, " \t="));) {
        if (*word && count < COUNT_OF(words))
            words[count++] = word;
    }
    const struct command *command = count ? find_command(session, words[0]) : NULL;
    if (command && count - 1 > command->most_arguments)
        refuse(session, "Usage: %s %s", command->name, command->arguments);
    else if (command)
        command->run(session, words + 1);
}
