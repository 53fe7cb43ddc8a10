#include "backtracer/symbols/find/image_files.h"

void image_files_find_debug(struct image_files *files, const struct debug_search *search,
                            struct cache_entry *entry)
{
    files->has_own_dwarf = elf_file_has_dwarf(&files->own);
    if (!files->has_own_dwarf)
        debug_search_separate(search, &files->own, &files->separate);
    files->debug = files->has_own_dwarf ? &files->own : &files->separate;
    if (cache_entry_debug_file(entry, files->debug, &files->cached))
        files->debug = &files->cached;
}

void image_files_close(struct image_files *files)
{
    elf_file_close(&files->cached);
    elf_file_close(&files->separate);
    elf_file_close(&files->own);
}
