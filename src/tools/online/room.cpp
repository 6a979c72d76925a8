#include "tools/online/room.h"

#include "tools/online/copy.h"

#include <sys/statvfs.h>

namespace snowflake
{
namespace
{

constexpr int64 map_bytes_per_row = 13;

// Alignment can make a column take this much more.
constexpr int64 growth_per_column = 8;

// Several tablespaces can share one.
struct Disk {
    unsigned long id;
    Oid tablespace;
    int64 free;
    int64 needed;
};

int64 size_by(PGFunction measure, Oid relid)
{
    return DatumGetInt64(DirectFunctionCall1(measure, ObjectIdGetDatum(relid)));
}

} // namespace

const char *pretty_size(int64 bytes)
{
    return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

void Room::add_bytes(Oid tablespace, int64 bytes)
{
    tablespace = OidIsValid(tablespace) ? tablespace : MyDatabaseTableSpace;
    const char *path = GetDatabasePath(MyDatabaseId, tablespace);
    struct statvfs system;
    if (statvfs(path, &system) != 0)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not read the free space of directory \"%s\": %m", path));

    foreach_ptr(Disk, disk, disks_)
        if (disk->id == system.f_fsid) {
            disk->needed += bytes;
            return;
        }
    const auto free = static_cast<int64>(system.f_bavail * system.f_frsize);
    disks_ =
        lappend(disks_, new (palloc(sizeof(Disk))) Disk{system.f_fsid, tablespace, free, bytes});
}

// The estimate goes by the present sizes, so it is too high for a table that is bloated.
void Room::add(Oid source, const Shape &shape)
{
    Relation relation = table_open(source, NoLock);
    int64 growth = map_bytes_per_row;
    for (int index = 0; index < relation->rd_att->natts; ++index)
        if (TupleDescAttr(shape.columns, index)->attlen >
            TupleDescAttr(relation->rd_att, index)->attlen)
            growth += growth_per_column;
    add_bytes(shape.form.reltablespace,
              size_by(pg_table_size, source) + growth * estimated_rows(relation));
    const List *indexes = RelationGetIndexList(relation);
    foreach_oid(index, indexes)
        add_bytes(get_rel_tablespace(index), size_by(pg_table_size, index));
    table_close(relation, NoLock);
}

void Room::require() const
{
    int64 total = 0;
    foreach_ptr(Disk, disk, disks_) {
        if (disk->needed > disk->free)
            ereport(ERROR, errcode(ERRCODE_DISK_FULL),
                    errmsg("the wide copies need about %s in tablespace %s, which has %s free",
                           pretty_size(disk->needed),
                           quote_identifier(get_tablespace_name(disk->tablespace)),
                           pretty_size(disk->free)),
                    errhint("Make room there, or widen fewer tables at a time."));
        total += disk->needed;
    }
    ereport(NOTICE, errmsg("the wide copies need about %s of disk", pretty_size(total)),
            errdetail("They write about as much WAL, and an index needs its size again to sort."));
}

} // namespace snowflake
