#include "backtracer/output/destinations/format.h"

#include "backtracer/output/text/text.h"
#include "backtracer/output/trackers/otlp.h"
#include "backtracer/output/trackers/sentry.h"
#include "backtracer/report/json/report_json.h"

const struct format formats[] = {
    [FORMAT_TEXT] = {"txt", "\n", text_render, text_render_headline, text_render_opening,
                     text_render_rest},
    [FORMAT_JSON] = {"json", "", json_render, .rest = json_render},
    [FORMAT_SENTRY] = {"envelope", "", sentry_render, .rest = sentry_render},
    [FORMAT_OTLP] = {"json", "", otlp_render, .rest = otlp_render},
};
