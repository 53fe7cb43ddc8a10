#include "backtracer/symbols/elf/nearest_symbol.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/symbols/elf/plt_names.h"

enum {
    STRAIGHT_RUN_MAX = 4096 /* bytes of code */
};

/* What lies at or before one address. Until spread() it covers only the way from the one before. */
struct neighbours {
    struct symbol_match label; /* the last symbol without a size */
    uint64_t edge;             /* the last place where something with a size starts or ends */
    uint64_t record_end;       /* the furthest end of an unwind record that has started */
};

struct search {
    const struct address_list *addresses;
    struct neighbours *before; /* parallel to them, with one more for what lies past the last */
    bool lists_locals;
};

static struct neighbours *first_from(const struct search *search, uint64_t place)
{
    return &search->before[address_list_within(search->addresses, place, place).first];
}

static void add_edge(const struct search *search, uint64_t place)
{
    struct neighbours *next = first_from(search, place);
    next->edge = MAX(next->edge, place);
}

static void add_symbols(struct search *search, struct loaded_symbols table)
{
    for (size_t i = 0; i < table.count; i++) {
        Elf64_Sym symbol;
        const char *name = symbol_table_read(&table, i, &symbol);
        /* Names such as `$x` and `.L3` are the toolchain's own marks. */
        if (!name || *name == '$' || *name == '.' || symbol.st_shndx == SHN_UNDEF ||
            symbol.st_shndx == SHN_ABS || ELF64_ST_TYPE(symbol.st_info) == STT_TLS)
            continue;
        int type = ELF64_ST_TYPE(symbol.st_info);
        bool is_code = type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE;
        search->lists_locals |= type == STT_FUNC && ELF64_ST_BIND(symbol.st_info) == STB_LOCAL;
        if (is_code && !symbol.st_size) {
            symbol_match_improve(&first_from(search, symbol.st_value)->label, name, &symbol);
        } else {
            add_edge(search, symbol.st_value);
            add_edge(search, symbol.st_value + symbol.st_size);
        }
    }
}

/* Assemblers give a record's start as 32 bits, from where it stands, but for the large model. */
static void add_unwind_records(const struct search *search, const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_file_section(file, ".eh_frame");
    struct reader rest = elf_file_contents(file, section);
    while (rest.left) {
        size_t offset_size;
        struct reader record = reader_take(&rest, reader_dwarf_length(&rest, &offset_size));
        bool is_about_code = reader_number(&record, 4) != 0;
        uint64_t here = section->sh_addr + section->sh_size - rest.left - record.left;
        uint64_t start = here + (uint64_t)(int32_t)reader_number(&record, 4);
        int32_t size = (int32_t)reader_number(&record, 4);
        if (!is_about_code || record.failed)
            continue;
        uint64_t end = start + (uint64_t)MAX(size, 0);
        add_edge(search, start);
        add_edge(search, end);
        struct neighbours *next = first_from(search, start);
        next->record_end = MAX(next->record_end, end);
    }
}

static void spread(const struct search *search)
{
    struct neighbours *all = search->before;
    for (size_t i = 1; i < search->addresses->count; i++) {
        if (!all[i].label.name)
            all[i].label = all[i - 1].label;
        all[i].edge = MAX(all[i].edge, all[i - 1].edge);
        all[i].record_end = MAX(all[i].record_end, all[i - 1].record_end);
    }
}

/* Stubs have better names than the labels that some linkers give them. */
static const Elf64_Shdr *code_section_at(const struct elf_file *file, uint64_t address)
{
    for (Elf_Scn *each = NULL; (each = elf_nextscn(file->elf, each));) {
        const Elf64_Shdr *section = elf64_getshdr(each);
        if (section->sh_flags & SHF_EXECINSTR && address - section->sh_addr < section->sh_size)
            return plt_names_is_stub_section(file, section) ? NULL : section;
    }
    return NULL;
}

/* The section stands at address 0, and zeros follow it. */
static void read_section(void *source, struct memory_read *reads, size_t count)
{
    for (struct memory_read *read = reads; read < reads + count; read++) {
        struct reader rest = *(const struct reader *)source;
        reader_take(&rest, read->address);
        memset(read->into, 0, read->size);
        if (rest.left)
            memcpy(read->into, rest.at, MIN(rest.left, read->size));
        read->succeeded = true;
    }
}

/* A call ends the run too, since it may be one that never returns. */
static bool runs_straight(const struct elf_file *file, uint64_t start, uint64_t address)
{
    const Elf64_Shdr *section = code_section_at(file, address);
    struct reader code = elf_file_contents(file, section);
    if (!code.left || !arch.code || elf64_getehdr(file->elf)->e_machine != arch.elf_machine ||
        address - start > STRAIGHT_RUN_MAX)
        return false;
    struct page_cache *memory = page_cache_create(read_section, &code, 1);
    bool goes_on = true;
    while (goes_on && start < address) {
        struct effect effect = arch.code->effect_at(memory, start - section->sh_addr);
        bool leaves = effect.kind == EFFECT_TRAP || effect.kind == EFFECT_RETURN ||
                      effect.kind == EFFECT_CALL || effect.kind == EFFECT_JUMP;
        start += effect.size;
        goes_on = effect.kind != EFFECT_UNKNOWN && (!leaves || start > address);
    }
    page_cache_destroy(memory);
    return goes_on;
}

static bool has_candidate(const struct search *search, const struct symbol_match *matches, size_t i)
{
    const struct neighbours *before = &search->before[i];
    return !matches[i].name && before->label.name && before->edge <= before->label.start;
}

void nearest_symbol_match(const struct elf_file *image_file, const struct elf_file *debug_file,
                          const struct address_list *addresses, struct symbol_match *matches)
{
    size_t first = 0;
    while (first < addresses->count && matches[first].name)
        first++;
    if (first == addresses->count)
        return;

    AUTO_FREE struct neighbours *before = alloc_zeroed(addresses->count + 1, sizeof *before);
    struct search search = {addresses, before};
    add_symbols(&search, symbol_table_best(image_file));
    if (debug_file != image_file)
        add_symbols(&search, symbol_table_best(debug_file));
    spread(&search);
    while (first < addresses->count && !has_candidate(&search, matches, first))
        first++;
    if (first == addresses->count)
        return;

    add_unwind_records(&search, image_file);
    spread(&search);
    for (size_t i = first; i < addresses->count; i++) {
        if (!has_candidate(&search, matches, i))
            continue;
        uint64_t start = before[i].label.start, address = addresses->at[i];
        const Elf64_Shdr *section =
            code_section_at(image_file->elf ? image_file : debug_file, address);
        if (section && start >= section->sh_addr &&
            (search.lists_locals || before[i].record_end > address ||
             runs_straight(image_file, start, address))) {
            matches[i] = before[i].label;
            /* Some C libraries give _start no size, and it ends the main thread of every report. */
            matches[i].is_guess =
                !image_file->elf || start != elf64_getehdr(image_file->elf)->e_entry ||
                !(before[i].record_end > address || runs_straight(image_file, start, address));
        }
    }
}
