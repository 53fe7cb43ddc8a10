/*
 * The terminal while we borrow it from a crashed program, which may have left it in any mode.
 *
 * Ctrl-C and its kin arrive as characters. As signals they would also reach the script or the
 * pipeline around the program. Every wait ends if the program is told to terminate.
 */
#pragma once

#include <termios.h>

#include "backtracer/base/buffer.h"
#include "backtracer/base/deadline.h"
#include "backtracer/target/target.h"

enum {
    KEY_NONE = -1, /* the deadline came first */
    KEY_GONE = -2, /* end of input, a hang-up, or SIGTERM */
    KEY_INTERRUPT = 3,
    KEY_END = 4,
    KEY_QUIT = 28,
};

enum terminal_mode {
    TERMINAL_KEYS,
    TERMINAL_LINES,
    TERMINAL_LENT, /* to another program: lines, signals and blocking reads */
};

struct terminal {
    int fd;
    struct target *target;
    struct termios as_found;
};

/* False, with nothing changed, in the background or while another crash has the terminal. */
bool terminal_borrow(struct terminal *terminal, int fd, struct target *target);
void terminal_give_back(const struct terminal *terminal);

void terminal_set_mode(const struct terminal *terminal, enum terminal_mode mode);
void terminal_write(const struct terminal *terminal, const struct buffer *text,
                    struct deadline deadline);

int terminal_read_key(const struct terminal *terminal, struct deadline deadline);

/* False when there will be no more. A line that Ctrl-C abandons comes back empty. */
bool terminal_read_line(const struct terminal *terminal, struct buffer *line);
