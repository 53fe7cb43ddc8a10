#include "runtime-hook/crash/own_lines.h"

#include <sys/socket.h>
#include <unistd.h>

#include "protocol/dump_request.h"
#include "protocol/messages.h"
#include "protocol/signal_names.h"
#include "protocol/version.h"
#include "runtime-hook/crash/output.h"
#include "runtime-hook/crash/sinks.h"
#include "runtime-hook/crash/sys.h"
#include "runtime-hook/settings.h"

/* If the output is stalled, the backtracer has more time to wait for it than we do. */
#define HEADLINE_PATIENCE MILLISECONDS(20)
#define FALLBACK_GRACE MILLISECONDS(850)

static void add_headline(struct line *line, const struct incident *incident)
{
    const struct crash_context *context = &incident->context;
    line_format(line, "%q*** inquest: %q (pid %d) crashed: %s in thread %d \"%q\" ***\n",
                settings.options.prefix, *context->process_name ? context->process_name : "process",
                (int64_t)context->pid, signal_name(context->signal.number), (int64_t)context->tid,
                incident->self.record.name);
}

static void add_text(struct line *line, const struct incident *incident, const char *reason)
{
    const struct wire_signal *signal = &incident->context.signal;
    line_format(line, "%q*** inquest: no backtrace: %q; %s at pc 0x%x", settings.options.prefix,
                reason, signal_name(signal->number),
                incident->self.record.registers[arch_pc_register]);
    if (signal_has_address(signal->number, signal->code))
        line_format(line, ", address 0x%x", signal->address);
    line_format(line, " ***\n");
}

static void add_json(struct line *line, const struct incident *incident, const char *reason)
{
    const struct crash_context *context = &incident->context;
    const struct wire_signal *signal = &context->signal;
    line->in_json = true;
    line_format(line,
                "{\"inquest\":\"" INQUEST_VERSION "\",\"schema\":%d,\"kind\":\"crash\","
                "\"timestamp\":\"",
                (int64_t)REPORT_SCHEMA);
    line_add_time(line, context->realtime_ns, false);
    line_format(line,
                "\",\"hostname\":\"%q\",\"architecture\":\"%s\",\"elapsed_ms\":%d,"
                "\"incomplete\":true,\"process\":{\"pid\":%d",
                context->hostname, arch_name, (sys_now() - context->monotonic_ns) / MILLISECONDS(1),
                (int64_t)context->pid);
    if (*context->process_name)
        line_format(line, ",\"name\":\"%q\"", context->process_name);
    line_format(line, "},\"signal\":{\"number\":%d,\"name\":\"%s\"", (int64_t)signal->number,
                signal_name(signal->number));
    if (signal_has_address(signal->number, signal->code))
        line_format(line, ",\"address\":\"0x%x\"", signal->address);
    line_format(line,
                "},\"threads\":[{\"tid\":%d,\"name\":\"%q\",\"crashed\":true,\"frames\":["
                "{\"address\":\"0x%x\",\"kind\":\"pc\",\"trust\":\"context\"}]}],"
                "\"notes\":[{\"code\":\"no-backtracer\",\"text\":\"%q\"}]}\n",
                (int64_t)context->tid, incident->self.record.name,
                incident->self.record.registers[arch_pc_register], reason);
}

void own_lines_write_headline(struct incident *incident)
{
    /* A handler that ends with kill(getpid()) may have been running in another thread. */
    const struct crash_context *context = &incident->context;
    bool thread_in_doubt = context->signal.code == SI_USER &&
                           context->signal.sender_pid == context->pid && parking_count() > 1;
    if (settings.options.format != FORMAT_TEXT || thread_in_doubt)
        return;
    char storage[PIPE_BUF];
    struct line line = LINE_IN(storage);
    add_headline(&line, incident);
    if (output_write(incident->output, &line, incident_step_limit(HEADLINE_PATIENCE)))
        incident->context.flags |= WIRE_HEADLINE_WRITTEN;
}

static void write_to_sink(const struct incident *incident, enum wire_sink sink, const char *reason)
{
    char storage[PIPE_BUF];
    struct line line = LINE_IN(storage);
    if (sink == WIRE_SINK_JSON) {
        add_json(&line, incident, reason);
    } else {
        add_headline(&line, incident);
        add_text(&line, incident, reason);
    }
    int fd = sinks_open(incident, sink);
    output_write(fd, &line, incident_step_limit(HEADLINE_PATIENCE));
    sinks_close(fd);
}

void own_lines_write_fallback(const struct incident *incident, const char *reason)
{
    for (enum wire_sink sink = WIRE_SINK_JSON; sink <= WIRE_SINK_SUMMARY; sink++) {
        if (!(incident->sinks_handed_over & 1U << sink))
            write_to_sink(incident, sink, reason);
    }
    char storage[PIPE_BUF];
    struct line line = LINE_IN(storage);
    if (settings.options.format == FORMAT_JSON) {
        add_json(&line, incident, reason);
    } else {
        if (!(incident->context.flags & WIRE_HEADLINE_WRITTEN))
            add_headline(&line, incident);
        add_text(&line, incident, reason);
    }
    int64_t until = incident_after_deadline(incident, FALLBACK_GRACE);
    if (!output_write(incident->output, &line, until) && incident->has_stderr &&
        incident->output != STDERR_FILENO)
        output_write(STDERR_FILENO, &line, until);
}

void own_lines_write_refusal(const struct incident *incident, const char *reason)
{
    const struct crash_context *context = &incident->context;
    if (context->flags & WIRE_FOR_REQUESTER) {
        own_lines_send_record(incident->output, DUMP_RECORD_ERROR, reason);
        return;
    }
    char storage[PIPE_BUF];
    struct line line = LINE_IN(storage);
    const char *kind = context->kind == WIRE_KIND_STALL ? "stall" : "dump";
    line.in_json = settings.options.format == FORMAT_JSON;
    if (line.in_json)
        line_format(&line,
                    "{\"inquest\":\"" INQUEST_VERSION "\",\"schema\":%d,\"kind\":\"%s\","
                    "\"incomplete\":true,\"process\":{\"pid\":%d},\"threads\":[],"
                    "\"notes\":[{\"code\":\"no-backtracer\",\"text\":\"%q\"}]}\n",
                    (int64_t)REPORT_SCHEMA, kind, (int64_t)context->pid, reason);
    else
        line_format(&line, "%q*** inquest: no %s report for pid %d: %q ***\n",
                    settings.options.prefix, kind, (int64_t)context->pid, reason);
    output_write(incident->output, &line, 0);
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
