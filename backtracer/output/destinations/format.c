#include "backtracer/output/destinations/format.h"

#include "backtracer/output/text/text.h"
#include "backtracer/report/json/report_json.h"

const struct format formats[] = {
    [FORMAT_TEXT] = {"txt", "\n", text_render, text_render_headline, text_render_opening,
                     text_render_rest},
    [FORMAT_JSON] = {"json", "", json_render, .rest = json_render},
};
