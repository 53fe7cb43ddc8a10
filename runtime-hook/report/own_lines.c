#include "runtime-hook/report/own_lines.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/dump_request.h"
#include "protocol/messages.h"
#include "protocol/signal_names.h"
#include "protocol/text_scan.h"
#include "protocol/version.h"
#include "runtime-hook/report/output.h"
#include "runtime-hook/report/sinks.h"
#include "runtime-hook/state/images.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/sys.h"

/* If the output is stalled, the backtracer has more time to wait for it than we do. */
#define HEADLINE_TIMEOUT MILLISECONDS(20)
#define FALLBACK_GRACE MILLISECONDS(850)

enum {
    BUILD_ID_MAX = 64,
    NULL_REGION = 64 * 1024,
    OWN_REPORT_MAX = 4 * PATH_MAX,
};

static void add_headline(struct line *line, const struct report *report)
{
    const struct crash_context *context = &report->context;
    line_format(line, "%q*** inquest: %q (pid %d) crashed: %s in thread %d \"%q\" ***\n",
                settings.options.prefix, *context->process_name ? context->process_name : "process",
                (int64_t)context->pid, signal_name(context->signal.number), (int64_t)context->tid,
                report->self.record.name);
}

/* Where the crashed thread is, in terms that mean something once the process is gone. */
struct place {
    uint64_t pc; /* 0 if it may be the program's data */
    bool shows_address;
    bool is_in_image;
    struct image image;
    char build_id[2 * BUILD_ID_MAX + 1];
};

/* A wild pointer is often a piece of text. */
static bool may_show(uint64_t address)
{
    return settings.options.memory || address < NULL_REGION ||
           sys_is_readable((void *)(address - SMALLEST_PAGE_SIZE)) ||
           sys_is_readable((void *)(address + SMALLEST_PAGE_SIZE));
}

static void find_place(struct place *place, const struct report *report)
{
    const struct wire_signal *signal = &report->context.signal;
    uint64_t pc = report->self.record.registers[arch_pc_register];
    /* Where a filter forbids the checks, a second fault at least ends in the same signal. */
    bool may_search = sys_is_readable(report) || signal->number == SIGSEGV;
    bool is_in_image = (may_search ? image_find : image_find_in_program)(pc, &place->image);
    place->is_in_image = is_in_image;
    place->pc = is_in_image || may_show(pc) ? pc : 0;
    place->shows_address =
        signal_has_address(signal->number, signal->code) &&
        ((signal->code == SEGV_ACCERR && signal->number == SIGSEGV) || may_show(signal->address));
    size_t size = 0;
    const uint8_t *id = is_in_image ? image_build_id(&place->image, &size) : NULL;
    *place->build_id = '\0';
    for (size_t i = 0; id && size <= BUILD_ID_MAX && i < size; i++)
        line_print(place->build_id + 2 * i, sizeof "00", "%2x", (int64_t)id[i]);
}

static const char *file_name(const char *path)
{
    for (const char *rest; *(rest = text_after(path, "/"));)
        path = rest;
    return path;
}

static void add_text(struct line *line, const struct report *report, const struct place *place,
                     const char *reason)
{
    const struct wire_signal *signal = &report->context.signal;
    line_format(line, "%q*** inquest: no backtrace: %q; %s< at pc 0x%x>", settings.options.prefix,
                reason, signal_name(signal->number), place->pc);
    if (place->shows_address)
        line_format(line, ", address 0x%x", signal->address);
    if (place->is_in_image)
        line_format(line, " in %q+0x%x", file_name(place->image.path),
                    place->pc - place->image.bias);
    line_format(line, "<, build ID %s> ***\n", place->build_id);
}

static void add_json_start(struct line *line, const struct crash_context *context, const char *kind)
{
    line_format(line,
                "{\"inquest\":\"" INQUEST_VERSION "\",\"schema\":%d,\"kind\":\"%s\""
                "<,\"timestamp\":\"%t\",\"elapsed_ms\":%d><,\"hostname\":\"%j\">"
                ",\"architecture\":\"%s\",\"incomplete\":true"
                ",\"process\":{\"pid\":%d<,\"name\":\"%j\">}",
                (int64_t)REPORT_SCHEMA, kind, context->realtime_ns,
                (sys_now() - context->monotonic_ns) / MILLISECONDS(1), context->hostname, arch_name,
                (int64_t)context->pid, context->process_name);
}

#define JSON_END "],\"notes\":[{\"code\":\"no-backtracer\",\"text\":\"%j\"}]}\n"

static void add_json(struct line *line, const struct report *report, const struct place *place,
                     const char *reason)
{
    const struct crash_context *context = &report->context;
    const struct image *image = &place->image;
    add_json_start(line, context, "crash");
    line_format(line, ",\"signal\":{\"number\":%d,\"name\":\"%s\"", (int64_t)context->signal.number,
                signal_name(context->signal.number));
    if (place->shows_address)
        line_format(line, ",\"address\":\"0x%x\"", context->signal.address);
    line_format(line,
                "},\"threads\":[{\"tid\":%d,\"name\":\"%j\",\"crashed\":true,\"frames\":["
                "{\"address\":\"0x%x\",\"kind\":\"pc\",\"trust\":\"context\"",
                (int64_t)context->tid, report->self.record.name, place->pc);
    if (place->is_in_image)
        line_format(
            line,
            ",\"image\":0,\"offset\":\"0x%x\"}]}]"
            ",\"images\":[{\"path\":\"%j\",\"base\":\"0x%x\"<,\"build_id\":\"%s\">}" JSON_END,
            place->pc - image->bias,
            settings.options.sanitize ? file_name(image->path) : image->path, image->start,
            place->build_id, reason);
    else if (place->pc == report->self.record.registers[arch_pc_register])
        line_format(line, "}]}" JSON_END, reason);
    else
        line_format(line, ",\"withheld\":\"a value that is no address in the process\"}]}" JSON_END,
                    reason);
}

/* With no reason, just the headline. */
static bool write_report(const struct report *report, const char *reason, int fd, bool is_json,
                         int64_t until)
{
    char storage[OWN_REPORT_MAX];
    struct line line = LINE_IN(storage);
    if (!is_json && !(fd == report->output && (report->context.flags & WIRE_HEADLINE_WRITTEN)))
        add_headline(&line, report);
    if (reason) {
        struct place place;
        find_place(&place, report);
        (is_json ? add_json : add_text)(&line, report, &place, reason);
    }
    return output_write(fd, &line, until);
}

void own_lines_write_headline(struct report *report)
{
    /* A handler that ends with kill(getpid()) may have been running in another thread. */
    const struct crash_context *context = &report->context;
    bool thread_in_doubt = context->signal.code == SI_USER &&
                           context->signal.sender_pid == context->pid &&
                           stopped_threads_count() > 1;
    /* While another process's report is open there, ours must go out in one piece. */
    static const struct flock open_report = {
        .l_type = F_WRLCK, .l_start = WIRE_OPEN_REPORT_BYTE, .l_len = 1};
    if (settings.options.format != FORMAT_TEXT || thread_in_doubt ||
        SYS(fcntl, report->output, F_SETLK, &open_report) == -EAGAIN)
        return;
    if (write_report(report, NULL, report->output, false, report_step_limit(HEADLINE_TIMEOUT)))
        report->context.flags |= WIRE_HEADLINE_WRITTEN;
}

void own_lines_write_fallback(const struct report *report, const char *reason)
{
    for (enum wire_sink sink = WIRE_SINK_JSON; sink <= WIRE_SINK_SUMMARY; sink++) {
        int fd = report->sinks_handed_over & 1U << sink ? -1 : sinks_open(report, sink);
        if (fd >= 0)
            write_report(report, reason, fd, sink == WIRE_SINK_JSON,
                         report_step_limit(HEADLINE_TIMEOUT));
        sinks_close(fd);
    }
    int fd = report->output;
    while (!write_report(report, reason, fd, settings.options.format == FORMAT_JSON,
                         report_after_deadline(report, FALLBACK_GRACE)) &&
           report->has_stderr && fd != STDERR_FILENO)
        fd = STDERR_FILENO;
}

void own_lines_write_refusal(const struct report *report, const char *reason)
{
    const struct crash_context *context = &report->context;
    if (context->flags & WIRE_FOR_REQUESTER) {
        own_lines_send_record(report->output, DUMP_RECORD_ERROR, reason);
        return;
    }
    char storage[PIPE_BUF];
    struct line line = LINE_IN(storage);
    const char *kind = context->kind == WIRE_KIND_STALL ? "stall" : "dump";
    if (settings.options.format == FORMAT_JSON) {
        add_json_start(&line, context, kind);
        line_format(&line, ",\"threads\":[" JSON_END, reason);
    } else {
        line_format(&line, "%q*** inquest: no %s report for pid %d: %q ***\n",
                    settings.options.prefix, kind, (int64_t)context->pid, reason);
    }
    output_write(report->output, &line, 0);
}

void own_lines_send_record(int fd, char type, const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    struct iovec parts[] = {{&type, 1}, {(void *)text, length}};
    SYS(sendmsg, fd, &((struct msghdr){.msg_iov = parts, .msg_iovlen = 2}),
        MSG_NOSIGNAL | MSG_DONTWAIT);
}
