/* The argument says by which way write_null() is reached. */
#include <stdlib.h>
#include <string.h>

#include "calls.h"

void (*volatile handler)(int) = write_null;
static volatile int noise;

static APART void begin(int value)
{
    relay(value + 1); /* @calls_begin */
}

static APART void go_left(int value)
{
    write_null(value + 11);
}

static APART void go_right(int value)
{
    write_null(value * 13);
}

static APART void go_either_way(int value)
{
    if (noise)
        go_left(value);
    else
        go_right(value);
}

static APART void dispatch(int value)
{
    if (noise)
        write_null(value + 17);
    else
        handler(value);
}

static APART void ping(int value);

static APART void pong(int value)
{
    noise = value;
    ping(value - 1);
}

static APART void ping(int value)
{
    if (value > 0)
        pong(value);
    else
        write_null(value);
}

static APART void descend(int depth);

static APART void step_down(int depth)
{
    noise = depth;
    descend(depth - 1); /* @calls_step_down */
}

static APART void descend(int depth)
{
    if (depth)
        step_down(depth);
    else
        write_null(depth);
    noise = 0;
}

int main(int argc, char **argv)
{
    const char *way = argv[argc - 1];
    if (strcmp(way, "chain") == 0)
        begin(argc); /* @calls_main */
    else if (strcmp(way, "fork") == 0)
        go_either_way(argc);
    else if (strcmp(way, "pointer") == 0)
        dispatch(argc);
    else if (strcmp(way, "cycle") == 0)
        ping(argc);
    else if (strcmp(way, "recursion") == 0)
        descend(argc * 50);
    else if (strcmp(way, "alias") == 0)
        write_null_by_alias(argc);
    else if (strcmp(way, "ifunc") == 0)
        chosen_at_load(argc);
    else if (strcmp(way, "indirect") == 0)
        handler(argc);
    else if (strcmp(way, "abort") == 0)
        abort();
    return noise;
}
