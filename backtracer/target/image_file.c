#include "backtracer/target/image_file.h"

#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/open_files.h"
#include "backtracer/target/procfs.h"

static bool file_holds(int fd, uint64_t offset, const void *expected, size_t size)
{
    unsigned char found[IMAGE_SEGMENTS_MAX * sizeof(Elf64_Phdr)];
    return pread(fd, found, size, (off_t)offset) == (ssize_t)size &&
           memcmp(found, expected, size) == 0;
}

static bool is_loaded_file(const struct image *image, int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    if (image->build_id_size)
        return file_holds(fd, image->build_id_file_offset, image->build_id, image->build_id_size);

    /* A rebuild can have the very same headers. Layered file systems can change an inode number. */
    if (image->file.deleted && image->file.inode != status.st_ino)
        return false;
    return file_holds(fd, 0, &image->header, sizeof image->header) &&
           file_holds(fd, image->header.e_phoff, image->segments,
                      image->header.e_phnum * sizeof(Elf64_Phdr));
}

static bool consider(void *argument, int candidate)
{
    struct image *image = argument;
    AUTO_CLOSE int fd = candidate;
    if (is_loaded_file(image, fd))
        image->fd = take_fd(&fd);
    return image->fd >= 0;
}

int image_file(struct image *image, struct target *target)
{
    image = image->original ? image->original : image;
    if (!image->file_was_sought && strchr(image->path, '/')) {
        int fd = target->ops->open(target, image->path);
        /* A core has no inode numbers, and has checked the file in its own way. */
        if (target->is_core && !image->build_id_size)
            image->fd = MAX(fd, -1);
        else
            consider(image, fd);
        if (image->fd < 0 && image->is_program)
            consider(image, procfs_open(target, "exe")); /* it outlasts a deletion and a chroot */
        if (image->fd < 0 && image->file.deleted)
            open_files_offer(target, &image->file, consider, image);
    }
    image->file_was_sought = true;
    return image->fd;
}
