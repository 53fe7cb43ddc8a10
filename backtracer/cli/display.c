#include "backtracer/cli/display.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/cli/command.h"
#include "backtracer/output/destinations/format.h"

void display_report(const struct report *report, const struct options *options, bool follows_one)
{
    struct view view = view_for(report, options, options->format, STDOUT_FILENO);
    AUTO_BUFFER struct buffer rendered = {0};
    buffer_add(&rendered, follows_one ? formats[options->format].separator : "");
    formats[options->format].whole(&view, &rendered);
    display_write(rendered.bytes, rendered.length);
}

void display_write(const char *text, size_t size)
{
    if (fwrite(text, 1, size, stdout) < size || fflush(stdout) != 0) {
        complain("cannot write the report: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    }
}
