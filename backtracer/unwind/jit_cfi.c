#include "backtracer/unwind/jit_cfi.h"

#include "backtracer/base/alloc.h"

void jit_cfi_deinit(struct jit_cfi *cfi)
{
    for (size_t i = 0; i < COUNT_OF(cfi->opened); i++)
        cfi_table_close(&cfi->opened[i].table);
    registered_frames_deinit(&cfi->registered);
    gdb_objects_deinit(&cfi->objects);
}

static const struct cfi_table *opened_from(const struct jit_cfi *cfi, const void *origin)
{
    for (size_t i = 0; i < COUNT_OF(cfi->opened); i++) {
        if (cfi->opened[i].origin == origin)
            return &cfi->opened[i].table;
    }
    return NULL;
}

static const struct cfi_table *keep(struct jit_cfi *cfi, const void *origin, struct cfi_table table)
{
    struct jit_table *slot = &cfi->opened[cfi->opened_count++ % COUNT_OF(cfi->opened)];
    cfi_table_close(&slot->table);
    *slot = (struct jit_table){origin, table};
    return &slot->table;
}

static struct cfi_table open_in_memory(struct process *process, struct span records)
{
    AUTO_FREE void *bytes = alloc_zeroed(1, records.size + 1);
    if (!target_read(process->target, records.address, bytes, records.size))
        return (struct cfi_table){0};
    return cfi_table_open(CFI_EH_FRAME, bytes, records.size, records.address);
}

static struct cfi_table open_in_object(struct process *process, const struct gdb_object *object)
{
    CLEANUP(gdb_file_close) struct gdb_file file = gdb_file_open(process, object);
    Elf_Scn *eh_frame = gdb_file_section(&file, ".eh_frame");
    Elf_Scn *section = eh_frame ? eh_frame : gdb_file_section(&file, ".debug_frame");
    const Elf64_Shdr *header = elf64_getshdr(section);
    const Elf_Data *data = header ? elf_rawdata(section, NULL) : NULL;
    if (!data || !data->d_buf)
        return (struct cfi_table){0};
    /* LLVM relocates only the copy that it has loaded. */
    if (gdb_file_section(&file, eh_frame ? ".rela.eh_frame" : ".rela.debug_frame"))
        return eh_frame ? open_in_memory(process, (struct span){header->sh_addr, data->d_size})
                        : (struct cfi_table){0};
    return cfi_table_open(eh_frame ? CFI_EH_FRAME : CFI_DEBUG_FRAME, data->d_buf, data->d_size,
                          header->sh_addr);
}

bool jit_cfi_step(struct jit_cfi *cfi, struct process *process, uint64_t instruction,
                  const struct registers *frame, struct registers *caller)
{
    if (!cfi->was_read) {
        cfi->was_read = true;
        registered_frames_read(&cfi->registered, process);
        gdb_objects_read(&cfi->objects, process);
    }
    for (size_t i = 0; i < cfi->registered.count; i++) {
        const struct eh_records *records = &cfi->registered.tables[i];
        if (instruction - records->code.address >= records->code.size)
            continue;
        const struct cfi_table *table = opened_from(cfi, records);
        if (!table)
            table = keep(cfi, records, open_in_memory(process, records->bytes));
        if (cfi_table_step(table, process->memory, instruction, frame, caller) == STEP_FOUND_CALLER)
            return true;
    }
    const struct gdb_object *object = gdb_objects_find(&cfi->objects, instruction);
    if (!object)
        return false;
    const struct cfi_table *table = opened_from(cfi, object);
    if (!table)
        table = keep(cfi, object, open_in_object(process, object));
    /* LuaJIT and PHP count from the start of the code, with DW_EH_PE_textrel. */
    uint64_t offset = instruction - object->code.address;
    return cfi_table_step(table, process->memory, instruction, frame, caller) ==
               STEP_FOUND_CALLER ||
           cfi_table_step(table, process->memory, offset, frame, caller) == STEP_FOUND_CALLER;
}
