#include "backtracer/symbols/go/go_lookup.h"

void go_lookup_run(const struct elf_file *file, const struct address_list *addresses,
                   bool wants_lines, struct results *results)
{
    (void)file, (void)addresses, (void)wants_lines, (void)results;
}
