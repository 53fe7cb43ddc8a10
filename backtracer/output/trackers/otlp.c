#include "backtracer/output/trackers/otlp.h"

#include "backtracer/base/json/writer.h"
#include "backtracer/report/identity/identity.h"

void otlp_render(const struct view *view, struct buffer *into)
{
    CLEANUP(json_writer_deinit) struct json_writer json;
    json_writer_init(&json, into);
    json.sanitizes = view->options.sanitize;
    buffer_format(into,
                  "{\"resourceLogs\":[{\"scopeLogs\":[{\"logRecords\":[{\"attributes\":[{\"key\":"
                  "\"log.record.uid\",\"value\":{\"stringValue\":\"%s\"}}],",
                  report_identity(view->report).text);
    json_open_object(&json, "body");
    json_put_string(&json, "stringValue", view->report->cause.summary);
    json_close_object(&json);
    buffer_add(into, "}]}]}]}\n");
}
