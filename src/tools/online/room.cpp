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

int64 size_of(Oid relid)
{
    return DatumGetInt64(DirectFunctionCall1(pg_table_size, ObjectIdGetDatum(relid)));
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

// The estimate goes by the present sizes, so it is too high for a table that is bloated. An index
// of one column does not grow, since its entries were padded already.
void Room::add(Oid source, const Shape &shape)
{
    Relation relation = table_open(source, NoLock);
    const int64 rows = estimated_rows(relation);
    const auto growth_by = [&](int attnum) {
        const bool grows = attnum > 0 && TupleDescAttr(shape.columns, attnum - 1)->attlen >
                                             TupleDescAttr(relation->rd_att, attnum - 1)->attlen;
        return grows ? growth_per_column * rows : 0;
    };

    int64 bytes = size_of(source) + map_bytes_per_row * rows;
    for (int attnum = 1; attnum <= relation->rd_att->natts; ++attnum)
        bytes += growth_by(attnum);
    add_bytes(shape.form.reltablespace, bytes);

    const List *indexes = RelationGetIndexList(relation);
    foreach_oid(relid, indexes) {
        Relation index = index_open(relid, AccessShareLock);
        const FormData_pg_index &keys = *index->rd_index;
        bytes = size_of(relid);
        for (int place = 0; keys.indnatts > 1 && place < keys.indnatts; ++place)
            bytes += growth_by(keys.indkey.values[place]);
        add_bytes(index->rd_rel->reltablespace, bytes);
        // One index at a time is sorted, in files of about its size.
        add_bytes(InvalidOid, std::max<int64>(0, bytes - largest_index_));
        largest_index_ = std::max(largest_index_, bytes);
        index_close(index, AccessShareLock);
    }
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
            errdetail("They write about as much WAL."));
}

} // namespace snowflake
