/* The report as one line of JSON. docs/report-format.md describes the fields. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/output/view.h"

/* The spellings of enum report_kind, enum site_kind and enum frame_trust. */
extern const char *const json_report_kinds[REPORT_STALL + 1];
extern const char *const json_site_kinds[SITE_RETURN + 1];
extern const char *const json_trusts[TRUST_SCAN + 1];

void json_render(const struct view *view, struct buffer *into);
