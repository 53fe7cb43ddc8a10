#include "backtracer/target/go/module.h"

#include <string.h>

#include "backtracer/base/code_owner.h"
#include "backtracer/target/memory/image_exports.h"

enum {
    NOTE_GO_BUILD_ID = 4,
    ROLE_NAME_SIZE = 64,
};

/* The first that fits counts. A name that ends in '*' is a prefix. */
static const struct {
    const char *name;
    enum go_role role;
} roles[] = {
    {"runtime.systemstack", GO_SYSTEMSTACK},
    {"runtime.systemstack_switch", GO_PLACEHOLDER},
    {"runtime.mcall", GO_MCALL},
    {"runtime.morestack", GO_MORESTACK},
    {"runtime.asmcgocall", GO_CALL_TO_C},
    {"runtime.cgocallback", GO_CALLBACK},
    {"crosscall2", GO_ENTRY_FROM_C},
    {"runtime.sigtramp", GO_SIGNAL_ENTRY},
    {"runtime.asyncPreempt", GO_PREEMPTION},
    {"runtime.sigpanic", GO_SIGPANIC},
    {"runtime.sigpanic0", GO_SIGPANIC},
    {"runtime.sighandler", GO_SIGNAL_HANDLER},
    {"runtime.raiseproc", GO_RELAY},
    {"runtime.usleep", GO_RELAY},
    {"runtime.dieFromSignal", GO_DIE},
    {"runtime.gopanic", GO_PANIC},
    {"runtime.panicdivide", GO_PANIC_DIVIDE},
    {"runtime.panic*", GO_PANIC_HELPER},
    {"runtime.goPanic*", GO_PANIC_HELPER},
    {"sync.throw", GO_PANIC_HELPER},
    {"sync.fatal", GO_PANIC_HELPER},
    {"internal/sync.throw", GO_PANIC_HELPER},
    {"internal/sync.fatal", GO_PANIC_HELPER},
    {"internal/runtime/maps.fatal", GO_PANIC_HELPER},
    {"runtime.fatalpanic", GO_FATAL_PANIC},
    {"runtime.throw", GO_THROW},
    {"runtime.fatal", GO_THROW},
    {"runtime.throw.func1", GO_THROW_PRINTER},
    {"runtime.fatal.func1", GO_THROW_PRINTER},
};

static enum go_role role_of(const struct go_table *table, const struct go_function *function)
{
    char name[ROLE_NAME_SIZE];
    go_table_name(table, function, name, sizeof name);
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        size_t length = strcspn(roles[i].name, "*");
        if (strncmp(name, roles[i].name, length) == 0 && (roles[i].name[length] || !name[length]))
            return roles[i].role;
    }
    return GO_ORDINARY;
}

static bool has_go_note(struct page_cache *memory, uint64_t start, uint64_t size)
{
    struct {
        Elf64_Nhdr header;
        char name[4];
    } note;
    uint64_t at = 0;
    for (int i = 0; i < IMAGE_NOTES_MAX && at + sizeof note <= size &&
                    page_cache_read(memory, start + at, &note, sizeof note);
         i++) {
        if (note.header.n_type == NOTE_GO_BUILD_ID && memcmp(note.name, "Go", sizeof "Go") == 0)
            return true;
        at += sizeof note.header + roundup((uint64_t)note.header.n_namesz, 4) +
              roundup((uint64_t)note.header.n_descsz, 4);
    }
    return false;
}

static bool opens_with_build_info(struct page_cache *memory, uint64_t address)
{
    static const char magic[] = "\xff Go buildinf:";
    char found[sizeof magic - 1];
    return page_cache_read(memory, address, found, sizeof found) &&
           memcmp(found, magic, sizeof found) == 0;
}

/*
 * With -buildid= there is no note. Then Go's own linker, which makes no index of unwind tables,
 * starts the data with its mark; and any other is told to export cgo's entry.
 */
static bool seems_to_be_go(struct page_cache *memory, const struct image *image)
{
    if (code_owner_of_image(image->path) != OWNER_PROGRAM)
        return false;
    bool has_unwind_index = image_segment(image, PT_GNU_EH_FRAME);
    for (const Elf64_Phdr *at = image->segments; at < image->segments + image->header.e_phnum;
         at++) {
        uint64_t start = image->bias + at->p_vaddr;
        if (at->p_type == PT_NOTE && has_go_note(memory, start, at->p_filesz))
            return true;
        if (at->p_type == PT_LOAD && (at->p_flags & PF_W) && !has_unwind_index &&
            opens_with_build_info(memory, start))
            return true;
    }
    return image_exports_find(image, memory, "_cgo_topofstack");
}

static struct go_module *module_at(struct process *process, uint64_t pc)
{
    struct image *image = process_image_at(process, pc);
    if (!image || image->go_was_sought)
        return image ? image->go : NULL;
    image->go_was_sought = true;
    struct go_table table;
    if (seems_to_be_go(process->memory, image) && go_table_find(&table, process->memory, image)) {
        image->go = arena_alloc(&process->arena, sizeof *image->go);
        image->go->process = process;
        image->go->table = table;
    }
    return image->go;
}

bool go_code_at(struct process *process, uint64_t pc, struct go_code *code)
{
    struct go_module *module = module_at(process, pc);
    if (!module)
        return false;
    module->table.memory = process->memory; /* process_empty_cache() makes a new one */
    struct go_code *recent = &module->recent[pc % COUNT_OF(module->recent)];
    if (!recent->module || recent->pc != pc) {
        struct go_function function;
        if (!go_table_function(&module->table, pc, &function))
            return false;
        *recent = (struct go_code){module, pc, function, role_of(&module->table, &function),
                                   go_table_frame_size(&module->table, &function, pc)};
    }
    *code = *recent;
    return true;
}
