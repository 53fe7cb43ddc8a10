#include "backtracer/symbols/index/block_writer.h"

#include <errno.h>
#include <pthread.h>
#include <zstd.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/bytes/deflate.h"
#include "backtracer/symbols/index/field_scan.h"
#include "backtracer/target/proc/helper_thread.h"

enum {
    ZSTD_LEVEL = 3, /* 6 takes twice as long, to save 4% */
    BLOCK_SIZE = CACHE_PACKED_BLOCK_SIZE,
    FILTERED_SIZE_MAX = DELTA_GROWTH_MAX * BLOCK_SIZE
};

struct block_writer {
    int output;
    uint64_t end; /* of what has been written */
    int error;    /* the first one */
    struct packed_part part;
    struct cache_block *blocks;
    size_t block_count;
    struct field_scan *scan;
    ZSTD_CCtx *zstd;
    pthread_t thread;
    bool has_thread;
    struct delta_field fields[BLOCK_SIZE / DELTA_FIELD_SIZE];
    uint8_t block[CACHE_PLAIN_BLOCK_SIZE], filtered[FILTERED_SIZE_MAX],
        frame[ZSTD_COMPRESSBOUND(FILTERED_SIZE_MAX)];
};

static void write_at(struct block_writer *writer, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; !writer->error && done < size;) {
        ssize_t count =
            pwrite(writer->output, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (count <= 0)
            writer->error = count ? errno : ENOSPC;
        else
            done += count;
    }
}

/* Not through the mapping, or all of the contents would count as resident. */
static void read_block(struct block_writer *writer, uint64_t offset, size_t size)
{
    ssize_t count = pread(writer->part.fd, writer->block, size, (off_t)offset);
    if (!writer->error && count != (ssize_t)size)
        writer->error = count < 0 ? errno : EIO;
}

static void pack_block(struct block_writer *writer, size_t index, size_t field_count)
{
    read_block(writer, index * BLOCK_SIZE, BLOCK_SIZE);
    size_t size = delta_filter_apply(reader_over(writer->block, BLOCK_SIZE), writer->fields,
                                     field_count, writer->filtered);
    size = ZSTD_compressCCtx(writer->zstd, writer->frame, sizeof writer->frame, writer->filtered,
                             size, ZSTD_LEVEL);
    if (!writer->error && ZSTD_isError(size))
        writer->error = ENOMEM;
    writer->blocks[index] =
        (struct cache_block){writer->end, size, deflate_crc32(writer->block, BLOCK_SIZE)};
    write_at(writer, writer->end, writer->frame, size);
    writer->end += size;
}

static void *pack_all_but_first(void *argument)
{
    struct block_writer *writer = argument;
    for (size_t i = 1; i < writer->block_count && !writer->error; i++) {
        const uint8_t *start = writer->part.bytes.at + i * BLOCK_SIZE;
        pack_block(writer, i, field_scan_block(writer->scan, start, BLOCK_SIZE, writer->fields));
    }
    return NULL;
}

struct block_writer *block_writer_start(int output, struct packed_part part)
{
    struct block_writer *writer = alloc_zeroed(1, sizeof *writer);
    writer->output = output;
    writer->end = sizeof(struct cache_header) + sizeof(struct cache_packing);
    writer->part = part;
    writer->block_count = part.bytes.left / BLOCK_SIZE;
    writer->blocks = alloc_zeroed(writer->block_count, sizeof *writer->blocks);
    writer->scan = field_scan_create(part.info, part.abbreviations);
    writer->zstd = alloc_check(ZSTD_createCCtx());
    writer->has_thread = helper_thread_is_safe() &&
                         pthread_create(&writer->thread, NULL, pack_all_but_first, writer) == 0;
    return writer;
}

static void write_plain_part(struct block_writer *writer, uint64_t size, uint64_t plain_offset)
{
    for (uint64_t done = 0; done < size && !writer->error; done += CACHE_PLAIN_BLOCK_SIZE) {
        size_t length = MIN(CACHE_PLAIN_BLOCK_SIZE, size - done);
        read_block(writer, writer->part.bytes.left + done, length);
        write_at(writer, plain_offset + done, writer->block, length);
        uint32_t checksum = deflate_crc32(writer->block, length);
        write_at(writer, plain_offset + size + done / CACHE_PLAIN_BLOCK_SIZE * sizeof checksum,
                 &checksum, sizeof checksum);
    }
}

int block_writer_finish(struct block_writer *writer, const struct cache_header *header)
{
    if (writer->has_thread)
        pthread_join(writer->thread, NULL);
    else
        pack_all_but_first(writer);
    pack_block(writer, 0, 0);

    size_t table_size = writer->block_count * sizeof *writer->blocks;
    struct cache_packing packing = {writer->part.bytes.left,
                                    roundup(writer->end + table_size, CACHE_PLAIN_BLOCK_SIZE)};
    write_at(writer, packing.plain_offset - table_size, writer->blocks, table_size);
    write_plain_part(writer, header->size - packing.packed_size, packing.plain_offset);
    write_at(writer, 0, header, sizeof *header);
    write_at(writer, sizeof *header, &packing, sizeof packing);

    int error = writer->error;
    ZSTD_freeCCtx(writer->zstd);
    field_scan_destroy(writer->scan);
    free(writer->blocks);
    free(writer);
    return error;
}
