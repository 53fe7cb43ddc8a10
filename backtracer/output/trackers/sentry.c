#include "backtracer/output/trackers/sentry.h"

#include "backtracer/base/json/writer.h"
#include "backtracer/report/identity/identity.h"

void sentry_render(const struct view *view, struct buffer *into)
{
    const struct report *report = view->report;
    struct report_identity id = report_identity(report);
    AUTO_BUFFER struct buffer event = {0};
    CLEANUP(json_writer_deinit) struct json_writer json;
    json_writer_init(&json, &event);
    json.sanitizes = view->options.sanitize;
    json_open_object(&json, NULL);
    json_put_string(&json, "event_id", id.text);
    json_put_string(&json, "timestamp", report->timestamp);
    json_put_string(&json, "platform", "native");
    json_put_string(&json, "release", report->release);
    json_put_string(&json, "environment", report->environment);
    json_open_object(&json, "logentry");
    json_put_string(&json, "formatted", report->cause.summary);
    json_close_object(&json);
    json_close_object(&json);
    buffer_format(into, "{\"event_id\":\"%s\"}\n{\"type\":\"event\",\"length\":%zu}\n%s\n", id.text,
                  event.length, event.bytes);
}
