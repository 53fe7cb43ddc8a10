#include "runtime-hook/recorder/stacks/call_sites.h"

#include "runtime-hook/recorder/base/arena.h"
#include "runtime-hook/recorder/base/exports.h"
#include "runtime-hook/recorder/base/published.h"
#include "runtime-hook/recorder/stacks/arch.h"

enum {
    BUCKET_BITS = 14,
    /* Generated code has no end of new addresses. Those beyond this many are not kept. */
    GENERATED_SITES_MAX = 1 << 15
};

static _Atomic(struct call_site *) buckets[1 << BUCKET_BITS];
static _Atomic unsigned generated_count;

/* A runtime's operator delete ends in a jump to free, unless it was built without optimising. */
static bool is_in_operator(const struct loaded_image *image, uintptr_t pc)
{
    static const char names[][36] = {
        "_Znwm",
        "_Znam",
        "_ZnwmRKSt9nothrow_t",
        "_ZnamRKSt9nothrow_t",
        "_ZnwmSt11align_val_t",
        "_ZnamSt11align_val_t",
        "_ZnwmSt11align_val_tRKSt9nothrow_t",
        "_ZnamSt11align_val_tRKSt9nothrow_t",
        "_ZdlPv",
        "_ZdaPv",
        "_ZdlPvm",
        "_ZdaPvm",
    };
    const Elf64_Phdr *dynamic = images_segment(image, PT_DYNAMIC, 0);
    if (!dynamic)
        return false;
    struct exports exports;
    exports_init(&exports, image->bias, (const void *)(image->bias + dynamic->p_vaddr));
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const Elf64_Sym *symbol = exports_find(&exports, names[i]);
        if (symbol && pc - image->bias - symbol->st_value < symbol->st_size)
            return true;
    }
    return false;
}

/* The readable segment around an address, or an empty range. */
static struct range readable_around(const struct loaded_image *image, uintptr_t address)
{
    const Elf64_Phdr *segment = images_segment(image, PT_LOAD, address);
    return segment && segment->p_flags & PF_R
               ? (struct range){image->bias + segment->p_vaddr, segment->p_memsz}
               : (struct range){0};
}

/* By its code, since musl and arm64's vDSO have no tables for it. */
static bool is_signal_return(const struct loaded_image *image, uintptr_t address)
{
    struct range code = readable_around(image, address);
    for (size_t i = 0; i < arch_frames.signal_return_size; i++) {
        if (!range_has(code, address + i) ||
            *(const uint8_t *)(address + i) != arch_frames.signal_return[i])
            return false;
    }
    return true;
}

static void describe(struct call_site *site, const struct loaded_image *image, uintptr_t address)
{
    const Elf64_Phdr *segment = images_segment(image, PT_GNU_EH_FRAME, 0);
    if (segment) {
        uintptr_t index = image->bias + segment->p_vaddr;
        site->rule = eh_frame_rule(readable_around(image, index), index, address - 1);
    }
    site->is_in_image = true;
    site->is_signal_return = is_signal_return(image, address);
    site->is_operator = is_in_operator(image, address - 1);
}

/* A library that is loaded again and again would otherwise lengthen the same lists for ever. */
static struct call_site *take_site(_Atomic(struct call_site *) *bucket)
{
    for (struct call_site *site = *bucket; site; site = site->next) {
        if (PEEK(&site->is_spare) && atomic_exchange(&site->is_spare, false))
            return site;
    }
    struct call_site *site = arena_take(sizeof *site);
    if (!site)
        return NULL;
    site->next = *bucket;
    while (!atomic_compare_exchange_weak(bucket, &site->next, site))
        continue;
    return site;
}

OUT_OF_LINE static const struct call_site *add(_Atomic(struct call_site *) *bucket,
                                               uintptr_t address)
{
    static const struct call_site generated;
    struct loaded_image image;
    bool is_in_image = images_find(address, &image);
    if (!is_in_image && generated_count >= GENERATED_SITES_MAX)
        return &generated;
    struct call_site *site = take_site(bucket);
    if (!site)
        return NULL;
    site->rule = generated.rule;
    site->is_in_image = site->is_signal_return = site->is_operator = false;
    if (is_in_image)
        describe(site, &image, address);
    else
        generated_count++;
    site->return_address = address;
    return site;
}

const struct call_site *call_sites_find(uintptr_t return_address)
{
    _Atomic(struct call_site *) *bucket = &buckets[spread(return_address, BUCKET_BITS)];
    for (struct call_site *site = ACQUIRE(bucket); site; site = site->next) {
        if (ACQUIRE(&site->return_address) == return_address)
            return site;
    }
    return add(bucket, return_address);
}

void call_sites_forget(struct range unloaded)
{
    for (size_t i = 0; i < 1 << BUCKET_BITS; i++) {
        for (struct call_site *site = buckets[i]; site; site = site->next) {
            if (range_has(unloaded, site->return_address)) {
                site->return_address = 0;
                site->is_spare = true;
            }
        }
    }
}
