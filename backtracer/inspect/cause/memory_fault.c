/* SIGSEGV and SIGBUS: what was touched, and how. */

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/arch/arch.h"
#include "backtracer/inspect/cause/evidence.h"
#include "backtracer/inspect/disclosure.h"
#include "backtracer/inspect/place.h"
#include "backtracer/target/procfs.h"
#include "backtracer/target/unloaded.h"

enum {
    NULL_REGION = 64 * 1024, /* what Linux keeps unmapped for the purpose */
    /* Of the heap, for a library that was unloaded. A stray access is far less often to one. */
    SEARCHED_FOR_CALL = 256 << 20,
    SEARCHED_FOR_ACCESS = 16 << 20,
    SEARCH_PERCENT = 20,
};

static const char *describe_address(const struct evidence *evidence, uint64_t address)
{
    struct inspection *inspection = evidence->inspection;
    return disclosure_words(inspection, disclosure_of_value(inspection, address), address);
}

/* If not, nor may its distance from anything. */
static bool may_show_fault_address(const struct evidence *evidence)
{
    return disclosure_of_signal(evidence->inspection, evidence->signal).is_shown;
}

/* Such as "write to 0x10". */
static const char *describe_access(const struct evidence *evidence)
{
    enum access access = fault_access(evidence->signal);
    const char *verb = "access to";
    if (access)
        verb = access == ACCESS_WRITE ? "write to" : "read of";
    return arena_format(&evidence->report->arena, "%s %s", verb,
                        describe_address(evidence, evidence->signal->address));
}

static const char *describe_mapping(const struct evidence *evidence, const struct mapping *mapping)
{
    struct place place = place_of_mapping(evidence->inspection, mapping);
    return arena_format(&evidence->report->arena, "%s%s", place.article, place.name);
}

static const char *bytes_text(const struct evidence *evidence, uint64_t count)
{
    return arena_format(&evidence->report->arena, "%" PRIu64 " byte%s", count,
                        count == 1 ? "" : "s");
}

/* Such as ", 8 bytes past the end of the heap", or "". The mappings go by index. */
static const char *describe_neighbour(const struct evidence *evidence, size_t below, size_t above)
{
    const struct memory_map *map = &evidence->process->map;
    uint64_t address = evidence->signal->address;
    uint64_t past = below < map->count && map->mappings[below].readable
                        ? address - map->mappings[below].end
                        : UINT64_MAX;
    uint64_t before = above < map->count && map->mappings[above].readable
                          ? map->mappings[above].start - address
                          : UINT64_MAX;
    if (MIN(past, before) >= DISCLOSURE_ADJACENT || !may_show_fault_address(evidence))
        return "";
    bool is_past = past <= before;
    return arena_format(&evidence->report->arena, ", %s %s of %s",
                        bytes_text(evidence, is_past ? past : before),
                        is_past ? "past the end" : "before the start",
                        describe_mapping(evidence, &map->mappings[is_past ? below : above]));
}

/* NULL if none is known to have been at the fault's address, where nothing is mapped now. */
static const char *find_unloaded(const struct evidence *evidence, uint64_t search_size)
{
    struct deadline deadline =
        deadline_share(evidence->inspection->snapshot->deadline, SEARCH_PERCENT);
    uint64_t address = evidence->signal->address;
    const struct memory_map *map = &evidence->process->map;
    /* Libraries lie among other mappings, above the program and its heap. */
    size_t next = memory_map_search(map, address);
    if (evidence->signal->code != SEGV_MAPERR || !next || next == map->count)
        return NULL;
    return unloaded_library_at(evidence->process, address, search_size, deadline,
                               &evidence->report->arena);
}

static void diagnose_bad_call(const struct evidence *evidence)
{
    uint64_t address = evidence->signal->address;
    const struct mapping *mapping = memory_map_find(&evidence->process->map, address);
    /* A call leaves its return address, and so a second frame. */
    const char *how = stack_machine_count(evidence->stack) > 1 ? "call" : "jump or return";
    const char *unloaded = mapping ? NULL : find_unloaded(evidence, SEARCHED_FOR_CALL);
    if (!address)
        evidence_conclude(evidence, CAUSE_BAD_CALL, "%s through a null pointer", how);
    else if (unloaded)
        evidence_conclude(evidence, CAUSE_BAD_CALL, "%s to %s in %s, which has been unloaded", how,
                          describe_address(evidence, address), unloaded);
    else if (mapping)
        evidence_conclude(evidence, CAUSE_BAD_CALL, "%s to %s in %s, which is not executable", how,
                          describe_address(evidence, address), describe_mapping(evidence, mapping));
    else
        evidence_conclude(evidence, CAUSE_BAD_CALL, "%s to %s, where %s", how,
                          describe_address(evidence, address),
                          evidence->signal->code == SEGV_MAPERR ? "nothing is mapped"
                                                                : "there is no code");
}

static void diagnose_protected(const struct evidence *evidence)
{
    const struct memory_map *map = &evidence->process->map;
    const struct mapping *mapping = memory_map_find(map, evidence->signal->address);
    if (!mapping) {
        evidence_conclude(evidence, CAUSE_PROTECTED_ACCESS, "protected memory: %s",
                          describe_access(evidence));
        return;
    }
    size_t index = (size_t)(mapping - map->mappings);
    const char *protection = "protected";
    if (!mapping->readable || !mapping->writable)
        protection = mapping->readable ? "read-only" : "inaccessible";
    evidence_conclude(evidence, CAUSE_PROTECTED_ACCESS, "%s memory: %s in %s%s", protection,
                      describe_access(evidence), describe_mapping(evidence, mapping),
                      mapping->readable ? "" : describe_neighbour(evidence, index - 1, index + 1));
}

static void diagnose_unmapped(const struct evidence *evidence)
{
    uint64_t address = evidence->signal->address;
    size_t next = memory_map_search(&evidence->process->map, address);
    const char *unloaded = find_unloaded(evidence, SEARCHED_FOR_ACCESS);
    if (unloaded)
        evidence_conclude(evidence, CAUSE_UNMAPPED_ACCESS,
                          "unmapped memory: %s in %s, which has been unloaded",
                          describe_access(evidence), unloaded);
    else if (address < NULL_REGION)
        evidence_conclude(evidence, CAUSE_NULL_DEREFERENCE, "null pointer dereference: %s",
                          describe_access(evidence));
    else if (!fault_is_canonical(address))
        evidence_conclude(evidence, CAUSE_WILD_POINTER,
                          "wild pointer: %s, which cannot be an address",
                          describe_access(evidence));
    else
        evidence_conclude(evidence, CAUSE_UNMAPPED_ACCESS, "unmapped memory: %s%s",
                          describe_access(evidence), describe_neighbour(evidence, next - 1, next));
}

/* The kernel gives no address for these, so the instruction has to. */
static void diagnose_protection_fault(const struct evidence *evidence)
{
    uint64_t address;
    switch (fault_explain_protection(evidence->process->memory, evidence->registers, &address)) {
    case PROTECTION_WILD_ACCESS:
        evidence_conclude(evidence, CAUSE_WILD_POINTER,
                          "wild pointer: access to %s, which cannot be an address",
                          describe_address(evidence, address));
        break;
    case PROTECTION_WILD_JUMP:
        evidence_conclude(evidence, CAUSE_WILD_POINTER,
                          "wild pointer: call to %s, which cannot be an address",
                          describe_address(evidence, address));
        break;
    case PROTECTION_WILD_RETURN:
        evidence_conclude(evidence, CAUSE_WILD_POINTER,
                          "wild pointer: the return address on the stack was overwritten");
        break;
    case PROTECTION_PRIVILEGED:
        evidence_conclude(evidence, CAUSE_ILLEGAL_INSTRUCTION,
                          "illegal instruction: one that only the kernel may run");
        break;
    case PROTECTION_MISALIGNED:
        evidence_conclude(evidence, CAUSE_UNKNOWN,
                          "protection fault on a vector instruction whose "
                          "operand, at %s, is not aligned",
                          describe_address(evidence, address));
        break;
    case PROTECTION_UNEXPLAINED:
        evidence_conclude(evidence, CAUSE_UNKNOWN, "a fault for which the kernel gave no address");
    }
}

static void diagnose_segmentation_fault(const struct evidence *evidence)
{
    const struct signal_info *signal = evidence->signal;
    enum access access = fault_access(signal);
    const struct mapping *mapping = memory_map_find(&evidence->process->map, signal->address);
    if (signal->address == evidence->registers->values[arch.pc] &&
        (!access || access == ACCESS_EXECUTE))
        diagnose_bad_call(evidence);
    else if (diagnose_stack_overflow(evidence))
        return;
    else if (signal->code == SEGV_MAPERR && !(mapping && mapping->is_hidden_guard))
        diagnose_unmapped(evidence);
    else
        diagnose_protected(evidence);
}

/* By its path, or for a deleted file by a descriptor that the process still has. -1 if neither. */
static int64_t mapped_file_size(struct target *target, const struct mapping *mapping)
{
    struct stat status;
    bool is_plain =
        *mapping->path == '/' && !mapping->deleted &&
        (strncmp(mapping->path, "/dev/", 5) != 0 || strncmp(mapping->path, "/dev/shm/", 9) == 0);
    AUTO_CLOSE int file = is_plain ? target->ops->open(target, mapping->path) : -1;
    if (file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode))
        return status.st_size;
    return procfs_size_of_open_file(target, mapping->inode);
}

static void diagnose_mapped_file(const struct evidence *evidence, const struct mapping *mapping)
{
    uint64_t offset = evidence->signal->address - mapping->start + mapping->file_offset;
    int64_t size = mapped_file_size(evidence->process->target, mapping);
    struct arena *arena = &evidence->report->arena;
    const char *position = may_show_fault_address(evidence)
                               ? arena_format(arena, "at offset %" PRIu64 " of", offset)
                               : "in";
    const char *where =
        arena_format(arena, "%s, %s %s", describe_access(evidence), position, mapping->path);
    if (size < 0)
        evidence_conclude(evidence, CAUSE_UNKNOWN,
                          "%s failed: the file is too short, or its storage is full or failing",
                          where);
    else if ((uint64_t)size <= offset)
        evidence_conclude(evidence, CAUSE_TRUNCATED_FILE,
                          "truncated file: %s, which is now %s long", where,
                          bytes_text(evidence, (uint64_t)size));
    else
        evidence_conclude(evidence, CAUSE_UNKNOWN,
                          "%s failed although the file is long enough: its "
                          "storage is full or failing, or it was being rewritten",
                          where);
}

static void diagnose_bus_error(const struct evidence *evidence)
{
    const struct signal_info *signal = evidence->signal;
    const struct mapping *mapping = memory_map_find(&evidence->process->map, signal->address);
    if (signal->code == BUS_ADRERR && mapping && mapping->inode)
        diagnose_mapped_file(evidence, mapping);
    else if (signal->code == BUS_ADRALN && signal->address == evidence->registers->values[arch.pc])
        evidence_conclude(evidence, CAUSE_BAD_CALL, "jump to %s, where no instruction can start",
                          describe_address(evidence, signal->address));
    else if (signal->code == BUS_ADRALN)
        evidence_conclude(evidence, CAUSE_UNKNOWN, "a misaligned access");
    else if (signal->code == BUS_MCEERR_AR || signal->code == BUS_MCEERR_AO)
        evidence_conclude(evidence, CAUSE_UNKNOWN, "the hardware found memory at %s corrupt",
                          describe_address(evidence, signal->address));
}

void diagnose_memory_fault(const struct evidence *evidence)
{
    const struct signal_info *signal = evidence->signal;
    /* x86-64 refuses a jump to what cannot be an address. arm64 faults once it is there. */
    if (signal->code == SI_KERNEL || !fault_is_canonical(evidence->registers->values[arch.pc]))
        diagnose_protection_fault(evidence);
    else if (signal->number == SIGSEGV)
        diagnose_segmentation_fault(evidence);
    else if (signal->code != BUS_ADRERR || !diagnose_stack_overflow(evidence))
        diagnose_bus_error(evidence);
}
