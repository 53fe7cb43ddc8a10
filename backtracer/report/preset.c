#include "backtracer/report/preset.h"

#include <stdlib.h>
#include <string.h>

static const struct preset {
    enum option_threads threads;
    enum option_registers registers;
    enum option_images images;
    enum option_source source;
} presets[] = {
    [PRESET_FRIENDLY] = {THREADS_CRASHED, REGISTERS_NONE, IMAGES_NONE, SOURCE_YES},
    [PRESET_MEDIUM] = {THREADS_CRASHED, REGISTERS_CRASHED, IMAGES_MENTIONED, SOURCE_YES},
    [PRESET_FULL] = {THREADS_ALL, REGISTERS_CRASHED, IMAGES_MENTIONED, SOURCE_NO},
};

static bool terminal_wants_color(void)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
}

struct options preset_resolve(const struct options *given, enum option_format format,
                              bool to_terminal)
{
    struct options options = *given;
    bool is_watched = to_terminal && format == FORMAT_TEXT;
    options.format = format;
    if (options.preset == PRESET_AUTO)
        options.preset = is_watched ? PRESET_FRIENDLY : PRESET_FULL;
    if (options.color == WHEN_TTY)
        options.color = is_watched && terminal_wants_color() ? WHEN_YES : WHEN_NO;

    const struct preset *preset = &presets[options.preset];
    if (options.threads == THREADS_PRESET)
        options.threads = preset->threads;
    if (options.registers == REGISTERS_PRESET)
        options.registers = preset->registers;
    if (options.images == IMAGES_PRESET)
        options.images = preset->images;
    if (options.source == SOURCE_PRESET)
        options.source = preset->source;
    return options;
}
