#include "backtracer/target/memory/image.h"

#include <string.h>

/* See https://systemd.io/ELF_PACKAGE_METADATA. An older <elf.h> lacks it. */
#define PACKAGE_NOTE_TYPE 0xcafe1a7e

static void read_notes(struct image *image, struct page_cache *memory, const Elf64_Phdr *segment)
{
    uint64_t alignment = segment->p_align == 8 ? 8 : 4;
    uint64_t start = image->bias + segment->p_vaddr;
    uint64_t at = 0;
    for (int i = 0; at + sizeof(Elf64_Nhdr) < segment->p_filesz; i++) {
        if (i == IMAGE_NOTES_MAX) {
            image->has_too_many_notes = true;
            return;
        }
        struct {
            Elf64_Nhdr header;
            char name[sizeof ELF_NOTE_GNU];
        } note;
        if (!page_cache_read(memory, start + at, &note, sizeof note))
            return;
        uint64_t content = at + roundup(sizeof note.header + note.header.n_namesz, alignment);
        size_t size = note.header.n_descsz;
        if (note.header.n_type == PACKAGE_NOTE_TYPE &&
            memcmp(note.name, "FDO", sizeof note.name) == 0 &&
            content + size <= segment->p_filesz) {
            image->package_note = start + content;
            image->package_note_size = size;
        }
        bool is_build_id = !image->build_id_size && note.header.n_type == NT_GNU_BUILD_ID &&
                           memcmp(note.name, ELF_NOTE_GNU, sizeof note.name) == 0;
        image->has_too_long_build_id |= is_build_id && size > BUILD_ID_MAX;
        if (is_build_id && size <= BUILD_ID_MAX &&
            page_cache_read(memory, start + content, image->build_id, size)) {
            image->build_id_size = size;
            image->build_id_file_offset = segment->p_offset + content;
        }
        /* mold puts notes that are aligned to 4 into a segment that is aligned to 8. */
        at = roundup(content + size, 4);
        uint32_t padding;
        if (at % alignment && page_cache_read(memory, start + at, &padding, sizeof padding) &&
            !padding)
            at += sizeof padding;
    }
}

bool image_init(struct image *image, struct page_cache *memory, uint64_t start)
{
    *image = (struct image){.start = start, .end = start, .fd = -1};
    Elf64_Ehdr *header = &image->header;
    if (!page_cache_read(memory, start, header, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_phentsize != sizeof(Elf64_Phdr))
        return false;
    image->has_too_many_segments = header->e_phnum > IMAGE_SEGMENTS_MAX;
    if (image->has_too_many_segments ||
        !page_cache_read(memory, start + header->e_phoff, image->segments,
                         header->e_phnum * sizeof(Elf64_Phdr)))
        return false;

    const Elf64_Phdr *first = image_segment(image, PT_LOAD);
    if (!first)
        return false;
    image->bias = start - (first->p_vaddr - first->p_offset);
    for (const Elf64_Phdr *at = image->segments; at < image->segments + header->e_phnum; at++) {
        if (at->p_type == PT_LOAD)
            image->end = MAX(image->end, image->bias + at->p_vaddr + at->p_memsz);
        if (at->p_type == PT_NOTE)
            read_notes(image, memory, at);
    }
    return image->end > start;
}

bool image_init_remapped(struct image *image, struct image *original, const struct mapping *mapping)
{
    for (size_t i = 0; i < original->header.e_phnum; i++) {
        Elf64_Phdr code = original->segments[i];
        uint64_t first = MAX(code.p_offset, mapping->file_offset);
        uint64_t end = MIN(code.p_offset + code.p_filesz,
                           mapping->file_offset + mapping->end - mapping->start);
        if (code.p_type != PT_LOAD || !(code.p_flags & PF_X) || first >= end)
            continue;
        code.p_vaddr += first - code.p_offset;
        code.p_offset = first;
        code.p_filesz = code.p_memsz = end - first;

        *image = *original;
        image->original = original;
        image->is_program = image->is_linked = false;
        image->fd = -1;
        image->header.e_phnum = 1;
        image->segments[0] = code;
        image->bias = mapping->start + (first - mapping->file_offset) - code.p_vaddr;
        image->start = original->start - original->bias + image->bias;
        image->end = image->bias + code.p_vaddr + code.p_memsz;
        return image->start < image->end;
    }
    return false;
}

const Elf64_Phdr *image_segment(const struct image *image, uint32_t type)
{
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        if (image->segments[i].p_type == type)
            return &image->segments[i];
    }
    return NULL;
}

const Elf64_Phdr *image_segment_at(const struct image *image, uint64_t address)
{
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD &&
            address - image->bias - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool image_has_too_many_dynamic_entries(const struct image *image)
{
    const Elf64_Phdr *segment = image_segment(image, PT_DYNAMIC);
    return segment && segment->p_filesz / sizeof(Elf64_Dyn) > IMAGE_DYNAMIC_ENTRIES_MAX;
}

uint64_t image_dynamic_value(const struct image *image, struct page_cache *memory, int64_t tag)
{
    const Elf64_Phdr *segment = image_segment(image, PT_DYNAMIC);
    for (size_t i = 0; segment && i < IMAGE_DYNAMIC_ENTRIES_MAX; i++) {
        Elf64_Dyn entry;
        uint64_t address = image->bias + segment->p_vaddr + i * sizeof entry;
        if (!page_cache_read(memory, address, &entry, sizeof entry) || entry.d_tag == DT_NULL)
            break;
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    }
    return 0;
}

/* glibc adds the bias to these entries in place; musl and the vDSO leave them as in the file. */
uint64_t image_dynamic_address(const struct image *image, struct page_cache *memory, int64_t tag)
{
    uint64_t value = image_dynamic_value(image, memory, tag);
    return !value || (value >= image->start && value < image->end) ? value : value + image->bias;
}
