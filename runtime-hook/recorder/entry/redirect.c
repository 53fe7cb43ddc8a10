#include "runtime-hook/recorder/entry/redirect.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "runtime-hook/recorder/entry/allocator.h"
#include "runtime-hook/sys/sys.h"

static int protection_of(const struct loaded_image *image, uintptr_t address, uintptr_t page)
{
    const Elf64_Phdr *relro = images_segment(image, PT_GNU_RELRO, 0);
    if (relro) {
        uintptr_t start = image->bias + relro->p_vaddr;
        if (address >= (start & -page) && address < ((start + relro->p_memsz) & -page))
            return PROT_READ;
    }
    const Elf64_Phdr *segment = images_segment(image, PT_LOAD, address);
    uint32_t flags = segment ? segment->p_flags : 0;
    return (flags & PF_R ? PROT_READ : 0) | (flags & PF_W ? PROT_WRITE : 0) |
           (flags & PF_X ? PROT_EXEC : 0);
}

static bool overwrite(uint64_t *word, uint64_t value)
{
    uintptr_t address = (uintptr_t)word, page = getauxval(AT_PAGESZ);
    struct loaded_image image;
    int protection = images_find(address, &image) ? protection_of(&image, address, page) : 0;
    bool is_protected = !(protection & PROT_WRITE);
    if (!protection ||
        (is_protected && SYS(mprotect, address & -page, page, protection | PROT_WRITE) != 0))
        return false;
    *word = value;
    if (is_protected)
        SYS(mprotect, address & -page, page, protection);
    return true;
}

bool redirect_lookups(const struct entry_point *entry, const struct definition *real)
{
    return overwrite(&real->symbol->st_value, (uintptr_t)entry->stand_in - real->image->l_addr);
}

struct referrer {
    struct exports exports;
    struct range range;
    const struct entry_point *entries;
    struct range reals; /* it spans all of the real functions */
    bool defines_any;
};

static bool redirect_word(const struct referrer *image, uint64_t *word, const Elf64_Sym *symbol,
                          bool is_call)
{
    if (!range_has(image->reals, *word) && !(is_call && image->defines_any))
        return true;
    for (const struct entry_point *entry = image->entries; entry->name; entry++) {
        uintptr_t real = (uintptr_t)*entry->real;
        if (!real || !entry->stand_in || !exports_is_named(&image->exports, symbol, entry->name))
            continue;
        if (range_has(image->range, real) || range_has(allocator.library, (uintptr_t)word))
            return !is_call || *word == real || overwrite(word, real);
        return *word != real || overwrite(word, (uintptr_t)entry->stand_in);
    }
    return true;
}

static bool redirect_table(const struct referrer *image, int64_t tag, int64_t size_tag,
                           size_t skipped)
{
    const Elf64_Rela *table = exports_table(&image->exports, tag);
    size_t count = table ? exports_value(&image->exports, size_tag) / sizeof *table : 0;
    bool is_done = true;
    for (size_t i = skipped; i < count; i++) {
        size_t symbol = ELF64_R_SYM(table[i].r_info);
        uintptr_t address = image->exports.bias + table[i].r_offset;
        if (symbol && address % sizeof(uint64_t) == 0)
            is_done &= redirect_word(image, (uint64_t *)address, &image->exports.symbols[symbol],
                                     tag == DT_JMPREL);
    }
    return is_done;
}

static bool redirect_image(const struct link_map *map, const struct entry_point *entries)
{
    struct loaded_image loaded;
    if (!map->l_ld || !images_find((uintptr_t)map->l_ld, &loaded))
        return true;
    struct referrer image = {.range = loaded.range, .entries = entries};
    exports_init(&image.exports, map->l_addr, map->l_ld);
    image.defines_any = range_has(allocator.library, (uintptr_t)map->l_ld);
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    for (const struct entry_point *entry = entries; entry->name; entry++) {
        uintptr_t real = (uintptr_t)*entry->real;
        lowest = real ? MIN(lowest, real) : lowest;
        highest = MAX(highest, real);
        image.defines_any |= range_has(image.range, real);
    }
    image.reals = (struct range){lowest, highest ? highest - lowest + 1 : 0};
    bool is_done =
        redirect_table(&image, DT_RELA, DT_RELASZ, exports_value(&image.exports, DT_RELACOUNT));
    return redirect_table(&image, DT_JMPREL, DT_PLTRELSZ, 0) && is_done;
}

bool redirect_references(const struct entry_point *entries)
{
    bool is_done = true;
    for (const struct link_map *map = exports_first_image(); map; map = map->l_next)
        is_done &= redirect_image(map, entries);
    return is_done;
}
