// When the library's file was put in place. A process that began before then can have loaded an
// older library, which it keeps for as long as it lives.

#include <dlfcn.h>
#include <sys/stat.h>

#include "pg/compat.h"

extern "C" {
#include "utils/timestamp.h"
}

namespace
{

// A package keeps the modification time of its build, but cannot set the change time.
TimestampTz changed_at(const struct stat &file)
{
    return time_t_to_timestamptz(file.st_ctim.tv_sec) + file.st_ctim.tv_nsec / 1000;
}

} // namespace

SQL_FUNCTION(library_installed_at)
{
    Dl_info library;
    if (dladdr(reinterpret_cast<void *>(pg_snowflake_library_installed_at), &library) == 0)
        elog(ERROR, "could not find the file of the pg_snowflake library");

    struct stat file, link;
    if (stat(library.dli_fname, &file) != 0 || lstat(library.dli_fname, &link) != 0)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not stat file \"%s\": %m", library.dli_fname));

    PG_RETURN_TIMESTAMPTZ(std::max(changed_at(file), changed_at(link)));
}
