#include "backtracer/input/decompressor.h"

#include <archive.h>
#include <errno.h>
#include <string.h>

#include "backtracer/base/alloc.h"

enum {
    STORED_BLOCK_SIZE = 128 << 10
};

struct decompressor {
    struct archive *archive;
    int status;
};

struct decompressor *decompressor_create(int fd)
{
    struct decompressor *decompressor = alloc_zeroed(1, sizeof *decompressor);
    struct archive *archive = decompressor->archive = alloc_check(archive_read_new());
    /* Not "all": some of the other filters run programs, or take plain text for theirs. */
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_lz4(archive);
    archive_read_support_format_empty(archive);
    archive_read_support_format_raw(archive);
    struct archive_entry *entry;
    decompressor->status = archive_read_open_fd(archive, fd, STORED_BLOCK_SIZE);
    if (decompressor->status == ARCHIVE_OK)
        decompressor->status = archive_read_next_header(archive, &entry);
    return decompressor;
}

void decompressor_destroy(struct decompressor *decompressor)
{
    archive_read_free(decompressor->archive);
    free(decompressor);
}

size_t decompressor_read(struct decompressor *decompressor, const void **block)
{
    size_t size = 0;
    la_int64_t offset;
    while (decompressor->status == ARCHIVE_OK && !size)
        decompressor->status =
            archive_read_data_block(decompressor->archive, block, &size, &offset);
    return decompressor->status == ARCHIVE_OK ? size : 0;
}

const char *decompressor_error(struct decompressor *decompressor)
{
    if (decompressor->status >= ARCHIVE_OK)
        return NULL;
    /* EILSEQ is libarchive's number for a bad format, which its text describes better. */
    int error = archive_errno(decompressor->archive);
    if (error > 0 && error != EILSEQ)
        return strerror(error);
    const char *text = archive_error_string(decompressor->archive);
    return text ? text : "its compressed data is damaged or cut short";
}

uint64_t decompressor_position(struct decompressor *decompressor)
{
    la_int64_t position = archive_filter_bytes(decompressor->archive, -1);
    return position > 0 ? (uint64_t)position : 0;
}
