#include "backtracer/prompt/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "backtracer/output/destinations/output.h"
#include "backtracer/target/procfs.h"
#include "protocol/signal_names.h"

enum {
    SIGNAL_CHECK_MS = 200
};

static bool is_in_foreground(int fd)
{
    return tcgetpgrp(fd) == getpgrp();
}

bool terminal_borrow(struct terminal *terminal, int fd, struct target *target)
{
    *terminal = (struct terminal){fd, target};
    /* All terminals share the inode of /dev/tty, so a job locks a byte. Byte 0 is output.c's. */
    struct flock turn = {.l_type = F_WRLCK, .l_start = (off_t)getpgrp() + 1, .l_len = 1};
    if (!is_in_foreground(fd) || fcntl(fd, F_SETLK, &turn) != 0 ||
        tcgetattr(fd, &terminal->as_found) != 0)
        return false;
    tcflush(fd, TCIFLUSH); /* what was typed for the program is no reply to us */
    return true;
}

void terminal_give_back(const struct terminal *terminal)
{
    if (is_in_foreground(terminal->fd))
        tcsetattr(terminal->fd, TCSANOW, &terminal->as_found);
}

void terminal_set_mode(const struct terminal *terminal, enum terminal_mode mode)
{
    struct termios modes = terminal->as_found;
    modes.c_iflag = (modes.c_iflag & ~(tcflag_t)(IGNCR | INLCR)) | ICRNL;
    modes.c_oflag |= OPOST | ONLCR;
    modes.c_lflag &= ~(tcflag_t)(ISIG | ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    if (mode != TERMINAL_KEYS)
        modes.c_lflag |= ICANON | IEXTEN | ECHO | ECHOE | ECHOK | ECHOCTL;
    if (mode == TERMINAL_LINES) {
        modes.c_cc[VEOL] = KEY_INTERRUPT;
        modes.c_cc[VEOL2] = KEY_QUIT;
    }
    if (mode == TERMINAL_LENT)
        modes.c_lflag |= ISIG;
    tcsetattr(terminal->fd, TCSANOW, &modes);
    fcntl(terminal->fd, F_SETFL, mode == TERMINAL_LENT ? 0 : O_NONBLOCK);
}

void terminal_write(const struct terminal *terminal, const struct buffer *text,
                    struct deadline deadline)
{
    output_write(terminal->fd, text, &(size_t){0}, deadline);
}

/* The crashed program has every signal blocked, so `kill` would seem to do nothing. */
static bool is_told_to_end(struct target *target)
{
    uint64_t ending = SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGHUP);
    return procfs_status(target).pending_for_process & ending;
}

int terminal_read_key(const struct terminal *terminal, struct deadline deadline)
{
    for (;;) {
        unsigned char key;
        ssize_t size = read(terminal->fd, &key, 1);
        if (size == 1)
            return key;
        if (size == 0 || errno != EAGAIN || is_told_to_end(terminal->target))
            return KEY_GONE;
        if (deadline_passed(deadline))
            return KEY_NONE;
        struct deadline check = deadline_after(monotonic_ns(), SIGNAL_CHECK_MS);
        deadline_wait(check.at_ns < deadline.at_ns ? check : deadline, terminal->fd, POLLIN);
    }
}

bool terminal_read_line(const struct terminal *terminal, struct buffer *line)
{
    buffer_truncate(line, 0);
    for (;;) {
        int key = terminal_read_key(terminal, DEADLINE_NEVER);
        if (key == '\n')
            return true;
        if (key == KEY_GONE || key == KEY_QUIT || key == KEY_INTERRUPT) {
            buffer_truncate(line, 0);
            terminal_write(terminal, &(struct buffer){(char[]){"\n"}, 1}, deadline_after(0, 0));
            return key == KEY_INTERRUPT;
        }
        if (key)
            buffer_append(line, &(char){(char)key}, 1);
    }
}
