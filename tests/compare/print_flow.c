/* Prints, as a line of JSON, the flow of each instruction in lines of `ADDRESS BYTES`, in hex. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "backtracer/arch/flow.h"

static void print_flow(struct flow flow)
{
    printf("{\"size\": %zu, \"control\": %d, \"target\": %" PRIu64 ", \"target_register\": %d, "
           "\"clobbered\": %" PRIu64 ", \"moves\": [",
           flow.size, flow.control, flow.target, flow.target_register, flow.clobbered);
    for (const struct flow_move *move = flow.moves; move < flow.moves + flow.move_count; move++) {
        printf("%s{\"kind\": %d, \"reg\": %d, \"size\": %u, \"is_signed\": %d, \"base\": %d, "
               "\"index\": %d, \"scale\": %" PRIu64 ", \"offset\": %" PRIu64
               ", \"index_size\": %d, \"is_index_signed\": %d, \"multiplies\": %d}",
               move == flow.moves ? "" : ", ", move->kind, move->reg, move->size, move->is_signed,
               move->sum.base, move->sum.index, move->sum.scale, move->sum.offset,
               move->sum.index_size, move->sum.is_index_signed, move->multiplies);
    }
    puts("]}");
}

int main(void)
{
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        char *next;
        uint64_t address = strtoull(line, &next, 16);
        uint8_t code[sizeof line / 2];
        size_t size = 0;
        while (*next == ' ' && size < sizeof code)
            code[size++] = strtoul(next + 1, &next, 16);
        print_flow(flow_decode(code, size, address));
    }
    return 0;
}
