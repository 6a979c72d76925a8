// A disk that a test can fill, for LD_PRELOAD.
//
// While the data folder has a file "disk_is_full", no file of a database can grow. WAL can, as if
// it had a disk of its own, since PostgreSQL answers a lack of room there with a crash.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define TRUE_FUNCTION(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

// A server's processes work in its data folder.
static bool has_no_room(int file, off_t end)
{
    const int saved = errno;
    char link[32], path[PATH_MAX] = "";
    struct stat status;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    const bool is_refused = access("disk_is_full", F_OK) == 0 && fstat(file, &status) == 0 &&
                            end > status.st_size && readlink(link, path, sizeof path - 1) > 0 &&
                            strstr(path, "/data/base/") != NULL;
    errno = is_refused ? ENOSPC : saved;
    return is_refused;
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset)
{
    if (has_no_room(file, offset + (off_t)count))
        return -1;
    return TRUE_FUNCTION(pwrite)(file, bytes, count, offset);
}

ssize_t pwritev(int file, const struct iovec *parts, int count, off_t offset)
{
    off_t end = offset;
    for (int index = 0; index < count; ++index)
        end += (off_t)parts[index].iov_len;
    return has_no_room(file, end) ? -1 : TRUE_FUNCTION(pwritev)(file, parts, count, offset);
}

int posix_fallocate(int file, off_t offset, off_t length)
{
    if (has_no_room(file, offset + length))
        return ENOSPC;
    return TRUE_FUNCTION(posix_fallocate)(file, offset, length);
}
