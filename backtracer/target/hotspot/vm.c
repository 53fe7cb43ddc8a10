#include "backtracer/target/hotspot/vm.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/memory/image_exports.h"

enum {
    ENTRIES_MAX = 4096,
    NAME_SIZE = 96,
    NAME_HASHES = 4093,
    SPELLINGS_MAX = 3,
    PACKED_BYTES_MAX = 5,
    PACKED_CONTINUES = 192,
};

/* As the versions spell them. A type's name alone stands for its size. */
static const char *const names[VM_FACT_COUNT][SPELLINGS_MAX] = {
    [VM_VERSION] = {"Abstract_VM_Version::_vm_major_version"},
    [VM_HEAPS] = {"CodeCache::_heaps"},
    [VM_LIST_LENGTH] = {"GrowableArrayBase::_len", "GenericGrowableArray::_len"},
    [VM_LIST_DATA] = {"GrowableArray<int>::_data"},
    [VM_HEAP_MEMORY] = {"CodeHeap::_memory"},
    [VM_HEAP_SEGMENT_MAP] = {"CodeHeap::_segmap"},
    [VM_HEAP_SEGMENT_SHIFT] = {"CodeHeap::_log2_segment_size"},
    [VM_SPACE_LOW] = {"VirtualSpace::_low"},
    [VM_SPACE_HIGH] = {"VirtualSpace::_high"},
    [VM_BLOCK_USED] = {"HeapBlock::Header::_used"},
    [VM_BLOCK_SIZE] = {"HeapBlock"},
    [VM_BLOB_NAME] = {"CodeBlob::_name"},
    [VM_BLOB_CODE] = {"CodeBlob::_code_begin", "CodeBlob::_code_offset"},
    [VM_BLOB_FRAME_SIZE] = {"CodeBlob::_frame_size"},
    [VM_BLOB_FRAME_COMPLETE] = {"CodeBlob::_frame_complete_offset"},
    [VM_CALL_STUB_RETURN] = {"StubRoutines::_call_stub_return_address"},
    [VM_NMETHOD_METHOD] = {"CompiledMethod::_method", "nmethod::_method"},
    [VM_NMETHOD_STUBS] = {"nmethod::_stub_offset"},
    [VM_NMETHOD_DEOPT] = {"CompiledMethod::_deopt_handler_begin", "nmethod::_deopt_handler_offset"},
    [VM_NMETHOD_DEOPT_HANDLE] = {"CompiledMethod::_deopt_mh_handler_begin",
                                 "nmethod::_deopt_mh_handler_offset"},
    [VM_NMETHOD_ORIGINAL_PC] = {"nmethod::_orig_pc_offset"},
    [VM_NMETHOD_PCS] = {"nmethod::_scopes_pcs_offset"},
    [VM_NMETHOD_PCS_END] = {"nmethod::_dependencies_offset", "nmethod::_scopes_data_offset"},
    [VM_NMETHOD_SCOPES] = {"CompiledMethod::_scopes_data_begin", "nmethod::_scopes_data_offset"},
    [VM_NMETHOD_METADATA] = {"nmethod::_metadata_offset", "CodeBlob::_relocation_size"},
    [VM_PC_OFFSET] = {"PcDesc::_pc_offset"},
    [VM_PC_SCOPE] = {"PcDesc::_scope_decode_offset"},
    [VM_PC_SIZE] = {"PcDesc"},
    [VM_METHOD_BODY] = {"Method::_constMethod"},
    [VM_BODY_POOL] = {"ConstMethod::_constants"},
    [VM_BODY_FLAGS] = {"ConstMethod::_flags", "ConstMethod::_flags._flags"},
    [VM_BODY_CODE_SIZE] = {"ConstMethod::_code_size"},
    [VM_BODY_NAME] = {"ConstMethod::_name_index"},
    [VM_BODY_SIZE] = {"ConstMethod"},
    [VM_POOL_CLASS] = {"ConstantPool::_pool_holder"},
    [VM_POOL_LENGTH] = {"ConstantPool::_length"},
    [VM_POOL_SIZE] = {"ConstantPool"},
    [VM_SOURCE_FILE] = {"ConstantPool::_source_file_name_index",
                        "InstanceKlass::_source_file_name_index"},
    [VM_CLASS_NAME] = {"Klass::_name"},
    [VM_CLASS_POOL] = {"InstanceKlass::_constants"},
    [VM_CLASS_FIELDS] = {"InstanceKlass::_fields", "InstanceKlass::_fieldinfo_stream"},
    [VM_SYMBOL_LENGTH] = {"Symbol::_length"},
    [VM_SYMBOL_TEXT] = {"Symbol::_body"},
    [VM_THREADS] = {"ThreadsSMRSupport::_java_thread_list", "Threads::_thread_list"},
    [VM_THREAD_OS] = {"JavaThread::_osthread", "Thread::_osthread"},
    [VM_THREAD_OBJECT] = {"JavaThread::_threadObj"},
    [VM_THREAD_ANCHOR] = {"JavaThread::_anchor"},
    [VM_THREAD_STACK_BASE] = {"JavaThread::_stack_base"},
    [VM_THREAD_STACK_SIZE] = {"JavaThread::_stack_size"},
    [VM_THREAD_DEOPTIMIZING] = {"JavaThread::_vframe_array_head"},
    [VM_THREAD_MONITOR] = {"JavaThread::_current_pending_monitor",
                           "Thread::_current_pending_monitor"},
    [VM_OS_PTHREAD] = {"OSThread::_pthread_id"},
    [VM_ANCHOR_SP] = {"JavaFrameAnchor::_last_Java_sp"},
    [VM_ANCHOR_PC] = {"JavaFrameAnchor::_last_Java_pc"},
    [VM_ANCHOR_FP] = {"JavaFrameAnchor::_last_Java_fp"},
    [VM_WRAPPER_ANCHOR] = {"JavaCallWrapper::_anchor"},
    [VM_MONITOR_OWNER] = {"ObjectMonitor::_owner"},
    [VM_MONITOR_OBJECT] = {"ObjectMonitor::_object"},
    [VM_THREAD_CLASS] =
        {"vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]",
         "SystemDictionary::_well_known_klasses[SystemDictionary::Thread_klass_knum]"},
    [VM_STRING_CLASS] =
        {"vmClasses::_klasses[static_cast<int>(vmClassID::String_klass_knum)]",
         "SystemDictionary::_well_known_klasses[SystemDictionary::String_klass_knum]"},
    [VM_OOP_BASE] = {"Universe::_narrow_oop._base", "CompressedOops::_narrow_oop._base",
                     "CompressedOops::_base"},
    [VM_OOP_SHIFT] = {"Universe::_narrow_oop._shift", "CompressedOops::_narrow_oop._shift",
                      "CompressedOops::_shift"},
    [VM_CLASS_BASE] = {"Universe::_narrow_klass._base",
                       "CompressedKlassPointers::_narrow_klass._base",
                       "CompressedKlassPointers::_base"},
    [VM_CLASS_SHIFT] = {"Universe::_narrow_klass._shift",
                        "CompressedKlassPointers::_narrow_klass._shift",
                        "CompressedKlassPointers::_shift"},
    [VM_FLAGS] = {"JVMFlag::flags"},
    [VM_FLAG_COUNT] = {"JVMFlag::numFlags"},
    [VM_FLAG_NAME] = {"JVMFlag::_name"},
    [VM_FLAG_ADDRESS] = {"JVMFlag::_addr"},
    [VM_FLAG_SIZE] = {"JVMFlag"},
    [VM_THREAD_NEXT] = {"JavaThread::_next"},
    [VM_THREADS_LENGTH] = {"ThreadsList::_length"},
    [VM_THREADS_DATA] = {"ThreadsList::_threads"},
    [VM_THREAD_OWNER_ID] = {"JavaThread::_monitor_owner_id"},
    [VM_THREAD_LOCKS] = {"JavaThread::_lock_stack"},
    [VM_LOCKS_TOP] = {"LockStack::_top"},
    [VM_LOCKS_BASE] = {"LockStack::_base[0]"},
    [VM_METHOD_FLAGS] = {"Method::_flags"},
    [VM_CLASS_FIELD_COUNT] = {"InstanceKlass::_java_fields_count"},
    [VM_BLOB_MUTABLE_DATA] = {"CodeBlob::_mutable_data"},
    [VM_NMETHOD_IMMUTABLE_DATA] = {"nmethod::_immutable_data"},
};

uint64_t hotspot_number(const struct hotspot_vm *vm, uint64_t address, size_t size)
{
    uint64_t number = 0;
    return page_cache_read(vm->memory, address, &number, size) ? number : 0;
}

uint32_t hotspot_packed(const struct hotspot_vm *vm, uint64_t *cursor)
{
    uint32_t excluded = vm->version >= 21; /* no byte is zero there */
    uint32_t sum = 0;
    for (unsigned i = 0; i < PACKED_BYTES_MAX; i++) {
        uint32_t byte = (uint32_t)hotspot_number(vm, (*cursor)++, 1);
        sum += (byte - excluded) << (6 * i);
        if (byte < PACKED_CONTINUES)
            break;
    }
    return sum;
}

struct description {
    struct hotspot_vm *vm;
    const struct image *image;
    bool has[VM_FACT_COUNT];
    bool is_hash_of_name[NAME_HASHES]; /* nine in ten of the VM's names are not among ours */
};

static size_t name_hash(const char *name)
{
    size_t hash = 0;
    while (*name)
        hash = hash * 31 + (unsigned char)*name++;
    return hash % NAME_HASHES;
}

static uint64_t exported(const struct description *from, const char *name)
{
    uint64_t address = image_exports_find(from->image, from->vm->memory, name);
    return address ? hotspot_number(from->vm, address, sizeof address) : 0;
}

static bool read_name(const struct hotspot_vm *vm, uint64_t pointer, char name[NAME_SIZE])
{
    uint64_t address = hotspot_number(vm, pointer, sizeof address);
    return address && page_cache_read_string(vm->memory, address, name, NAME_SIZE);
}

static void learn(struct description *from, const char *name, uint64_t value_at)
{
    if (!from->is_hash_of_name[name_hash(name)])
        return;
    for (size_t fact = 0; fact < VM_FACT_COUNT; fact++) {
        for (size_t i = 0; i < SPELLINGS_MAX && names[fact][i]; i++) {
            if (strcmp(name, names[fact][i]) != 0)
                continue;
            from->vm->facts[fact] = hotspot_number(from->vm, value_at, sizeof(uint64_t));
            from->has[fact] = true;
        }
    }
}

static void read_fields(struct description *from)
{
    uint64_t entry = exported(from, "gHotSpotVMStructs");
    uint64_t stride = exported(from, "gHotSpotVMStructEntryArrayStride");
    uint64_t type_at = exported(from, "gHotSpotVMStructEntryTypeNameOffset");
    uint64_t field_at = exported(from, "gHotSpotVMStructEntryFieldNameOffset");
    uint64_t is_static_at = exported(from, "gHotSpotVMStructEntryIsStaticOffset");
    uint64_t offset_at = exported(from, "gHotSpotVMStructEntryOffsetOffset");
    uint64_t address_at = exported(from, "gHotSpotVMStructEntryAddressOffset");
    char type[NAME_SIZE], field[NAME_SIZE], name[2 * NAME_SIZE + 2];
    for (size_t i = 0; i < ENTRIES_MAX && read_name(from->vm, entry + type_at, type) &&
                       read_name(from->vm, entry + field_at, field);
         i++, entry += stride) {
        stpcpy(stpcpy(stpcpy(name, type), "::"), field);
        bool is_static = hotspot_number(from->vm, entry + is_static_at, 4);
        learn(from, name, entry + (is_static ? address_at : offset_at));
    }
}

static void read_sizes(struct description *from)
{
    uint64_t entry = exported(from, "gHotSpotVMTypes");
    uint64_t stride = exported(from, "gHotSpotVMTypeEntryArrayStride");
    uint64_t name_at = exported(from, "gHotSpotVMTypeEntryTypeNameOffset");
    uint64_t size_at = exported(from, "gHotSpotVMTypeEntrySizeOffset");
    char name[NAME_SIZE];
    for (size_t i = 0; i < ENTRIES_MAX && read_name(from->vm, entry + name_at, name);
         i++, entry += stride)
        learn(from, name, entry + size_at);
}

void hotspot_find_code(struct hotspot_vm *vm)
{
    uint64_t list = hotspot_pointer(vm, 0, VM_HEAPS);
    uint64_t count = hotspot_field(vm, list, VM_LIST_LENGTH, 4);
    vm->heap_count = MIN(count, VM_HEAPS_MAX);
    for (size_t i = 0; i < vm->heap_count; i++) {
        uint64_t heap = hotspot_number(vm, hotspot_pointer(vm, list, VM_LIST_DATA) + 8 * i, 8);
        uint64_t space = heap + vm->facts[VM_HEAP_MEMORY];
        vm->heaps[i] = (struct code_heap){
            hotspot_pointer(vm, space, VM_SPACE_LOW), hotspot_pointer(vm, space, VM_SPACE_HIGH),
            hotspot_pointer(vm, heap + vm->facts[VM_HEAP_SEGMENT_MAP], VM_SPACE_LOW),
            (unsigned)hotspot_field(vm, heap, VM_HEAP_SEGMENT_SHIFT, 4) % 32};
    }
    vm->call_stub_return = hotspot_pointer(vm, 0, VM_CALL_STUB_RETURN);
}

bool hotspot_open(struct hotspot_vm *vm, struct page_cache *memory, const struct image *image)
{
    *vm = (struct hotspot_vm){memory};
    struct description from = {vm, image};
    for (size_t fact = 0; fact < VM_FACT_COUNT; fact++) {
        for (size_t i = 0; i < SPELLINGS_MAX && names[fact][i]; i++)
            from.is_hash_of_name[name_hash(names[fact][i])] = true;
    }
    read_fields(&from);
    read_sizes(&from);
    vm->version = (int)hotspot_field(vm, 0, VM_VERSION, 4);
    /* The tables leave out encodings and the layout of frames, so other versions may differ. */
    if (arch.elf_machine != EM_X86_64 ||
        (vm->version != 11 && vm->version != 17 && vm->version != 21 && vm->version != 25))
        return false;
    for (size_t fact = 0; fact < VM_FIRST_OPTIONAL; fact++) {
        if (!from.has[fact])
            return false;
    }
    hotspot_find_code(vm);
    return true;
}
