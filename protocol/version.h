/* The release, as `--version` and every JSON report give it. */
#pragma once

#define INQUEST_VERSION "0.2.0"

/* Raised only if a JSON field changes meaning. New fields and kinds keep the number. */
#define REPORT_SCHEMA 1
