/* The summary in a file that `inquest heap --format=json` wrote, however large its graph is. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/base/json/tree.h"

/*
 * The report's tree, with the graph's lists emptied. If it is NULL, `problem` goes on from the
 * file's name, as in "is cut short".
 */
struct json *saved_heap_read(int fd, struct buffer *problem);
