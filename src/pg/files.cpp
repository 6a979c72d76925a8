#include "pg/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace snowflake
{

void report_file_error(const char *action, const char *name)
{
    ereport(ERROR, errcode_for_file_access(), errmsg("could not %s file \"%s\": %m", action, name),
            errhint("Check the free space of the data directory, and the file's owner and "
                    "permissions. Do not delete the file, since it keeps IDs from repeating."));
}

int open_file(const char *name, int flags)
{
    const int file = OpenTransientFile(name, flags | PG_BINARY);
    if (file < 0 && (errno != ENOENT || (flags & O_CREAT) != 0))
        report_file_error("open", name);
    return file;
}

std::optional<std::string_view> read_file(const char *name, FileBuffer &buffer)
{
    const int file = open_file(name, O_RDONLY);
    if (file < 0)
        return std::nullopt;
    const ssize_t size = read(file, buffer.data(), buffer.size());
    if (size < 0)
        report_file_error("read", name);
    CloseTransientFile(file);
    return std::string_view{buffer.data(), static_cast<size_t>(size)};
}

void write_and_close(int file, const char *name, std::string_view bytes, off_t offset)
{
    errno = ENOSPC; // for a short write, which sets none
    if (pwrite(file, bytes.data(), bytes.size(), offset) != static_cast<ssize_t>(bytes.size()))
        report_file_error("write", name);
    // A failure needs no PANIC, because the next attempt writes everything again.
    if (pg_fdatasync(file) != 0)
        report_file_error("fsync", name);
    CloseTransientFile(file);
}

FileFacts facts_of(const char *name)
{
    const auto time = [](const auto &value) {
        return from_unix_ms(value.tv_sec * 1000 + value.tv_nsec / 1000000);
    };
#ifdef __linux__
    if (struct statx file{}; statx(AT_FDCWD, name, 0, STATX_BASIC_STATS | STATX_BTIME, &file) == 0)
        return {file.stx_ino,
                (file.stx_mask & STATX_BTIME) != 0 ? time(file.stx_btime) : distant_past,
                time(file.stx_mtime), time(file.stx_ctime)};
#else
    if (struct stat file{}; stat(name, &file) == 0)
        return {file.st_ino, time(file.st_birthtimespec), time(file.st_mtimespec),
                time(file.st_ctimespec)};
#endif
    if (errno != ENOENT)
        report_file_error("stat", name);
    return {};
}

uint32 checksum_of(std::string_view bytes)
{
    pg_crc32c checksum;
    INIT_CRC32C(checksum);
    COMP_CRC32C(checksum, bytes.data(), bytes.size());
    FIN_CRC32C(checksum);
    return checksum;
}

} // namespace snowflake
