// Small files in the data directory, which is every server process's working directory.
#pragma once

#include "core/clock.h"
#include "pg/compat.h"

namespace snowflake
{

// Room for any of our records, and for a backup label, whose only long field is at most MAXPGPATH.
using FileBuffer = std::array<char, 4 * size_t{MAXPGPATH}>;

// Raises the error for errno. `action` is a verb.
[[noreturn]] void report_file_error(const char *action, const char *name);

// As OpenTransientFile(). Returns -1 if the file is missing and is not to be created, and raises an
// error for any other failure.
int open_file(const char *name, int flags);

// As much of the file as the buffer holds, or none if there is no such file.
std::optional<std::string_view> read_file(const char *name, FileBuffer &buffer);

// Writes at `offset`, waits until that is on disk, and closes the file.
void write_and_close(int file, const char *name, std::string_view bytes, off_t offset = 0);

// The times are by the file system's clock, which need not be ours. A missing file has the
// defaults.
struct FileFacts {
    uint64 inode = 0;
    UnixTime born = distant_past; // if the file system keeps that
    UnixTime modified = distant_past;
    UnixTime changed = distant_past; // a rename counts too
};

FileFacts facts_of(const char *name);

uint32 checksum_of(std::string_view bytes);

} // namespace snowflake
