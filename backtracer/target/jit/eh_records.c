#include "backtracer/target/jit/eh_records.h"

#include <dwarf.h>
#include <elf.h>
#include <elfutils/libdw.h>

enum {
    CIE_SIZE_MAX = 256,
    RUN_SIZE_MAX = 64 << 20,
    FORMAT_BITS = 0x0f,
};

struct record_header {
    uint32_t length;   /* of what follows it */
    uint32_t cie_back; /* from this field. 0 in a CIE */
};

/* 0 for the forms of varying size, which no generator gives an address. */
static size_t size_of(unsigned encoding)
{
    static const size_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    return sizes[encoding % COUNT_OF(sizes)];
}

/* How the FDEs of a CIE write their addresses, or DW_EH_PE_omit. */
static unsigned encoding_of(struct page_cache *memory, uint64_t address)
{
    static const unsigned char identity[EI_NIDENT] = {
        [EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB};
    unsigned char bytes[CIE_SIZE_MAX + 1] = {0};
    uint32_t length;
    if (!page_cache_read(memory, address, &length, sizeof length) ||
        length > CIE_SIZE_MAX - sizeof length ||
        !page_cache_read(memory, address, bytes, sizeof length + length))
        return DW_EH_PE_omit;
    Elf_Data data = {.d_buf = bytes, .d_size = sizeof length + length};
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;
    if (dwarf_next_cfi(identity, &data, true, 0, &next, &entry) != 0 || !dwarf_cfi_cie_p(&entry))
        return DW_EH_PE_omit;
    size_t at = 0;
    for (const char *letter = entry.cie.augmentation;
         *letter && at < entry.cie.augmentation_data_size; letter++) {
        unsigned encoding = entry.cie.augmentation_data[at];
        if (*letter == 'R')
            return encoding;
        at += *letter == 'P' ? 1 + size_of(encoding) : *letter == 'L';
    }
    return DW_EH_PE_absptr;
}

static bool read_code_span(struct page_cache *memory, uint64_t address, unsigned encoding,
                           struct span *code)
{
    size_t size = size_of(encoding);
    unsigned base = encoding & ~(unsigned)FORMAT_BITS;
    *code = (struct span){0};
    if (!size || (base != DW_EH_PE_absptr && base != DW_EH_PE_pcrel) ||
        !page_cache_read(memory, address, &code->address, size) ||
        !page_cache_read(memory, address + size, &code->size, size))
        return false;
    uint64_t sign = encoding & DW_EH_PE_signed ? UINT64_C(1) << (8 * size - 1) : 0;
    code->address = (code->address ^ sign) - sign + (base == DW_EH_PE_pcrel ? address : 0);
    return true;
}

static void widen(struct span *whole, struct span part)
{
    if (!whole->size)
        *whole = part;
    uint64_t end = MAX(whole->address + whole->size, part.address + part.size);
    whole->address = MIN(whole->address, part.address);
    whole->size = end - whole->address;
}

bool eh_records_measure(struct page_cache *memory, uint64_t first, size_t *records_left,
                        struct eh_records *records)
{
    *records = (struct eh_records){0};
    uint64_t cie = 0;
    unsigned encoding = DW_EH_PE_omit;
    struct record_header header;
    for (uint64_t at = first;
         *records_left && page_cache_read(memory, at, &header, sizeof header) && header.length;
         at += sizeof header.length + header.length) {
        --*records_left;
        uint64_t own_cie = header.cie_back ? at + sizeof header.length - header.cie_back : at;
        if (own_cie != cie)
            encoding = encoding_of(memory, cie = own_cie);
        widen(&records->bytes, (struct span){cie, at - cie + sizeof header.length + header.length});
        struct span code;
        if (records->bytes.size > RUN_SIZE_MAX ||
            !read_code_span(memory, at + sizeof header, encoding, &code))
            return false;
        if (header.cie_back && code.address && code.size)
            widen(&records->code, code);
    }
    return records->code.size;
}
