// When the library's file was put in place. A process that began before then can have loaded an
// older library, which it keeps for as long as it lives.

#include <dlfcn.h>
#include <sys/stat.h>

#include "server/compat.h"

extern "C" {
#include "utils/timestamp.h"
}

SQL_FUNCTION(library_installed_at)
{
    Dl_info library;
    if (dladdr(reinterpret_cast<void *>(pg_snowflake_library_installed_at), &library) == 0)
        elog(ERROR, "could not find the file of the pg_snowflake library");

    struct stat file;
    if (stat(library.dli_fname, &file) != 0)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not stat file \"%s\": %m", library.dli_fname));

    // A package keeps the modification time of its build, but cannot set the change time.
    PG_RETURN_TIMESTAMPTZ(time_t_to_timestamptz(file.st_ctim.tv_sec) + file.st_ctim.tv_nsec / 1000);
}
