// The file is one line of text, padded to a fixed size and ended by a checksum. Like pg_control it
// is overwritten in place, and is small enough for a disk to write whole or not at all.

#include "snowflake/server_record.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/record_text.h"

extern "C" {
#include "access/xlog.h"
#include "port/pg_crc32c.h"
#include "storage/fd.h"
}

namespace snowflake
{
namespace
{

constexpr int record_size = 256;
constexpr int fields_size = record_size - std::string_view{"checksum=4294967295 \n"}.size();

// Room for a backup label too, whose only long field is at most MAXPGPATH.
using FileBuffer = std::array<char, 4 * size_t{MAXPGPATH}>;

uint32 checksum_of(std::string_view text)
{
    pg_crc32c checksum;
    INIT_CRC32C(checksum);
    COMP_CRC32C(checksum, text.data(), text.size());
    FIN_CRC32C(checksum);
    return checksum;
}

[[noreturn]] void report_file_error(const char *action, const char *name)
{
    ereport(ERROR, errcode_for_file_access(), errmsg("could not %s file \"%s\": %m", action, name));
}

// None if there is no such file.
std::optional<std::string_view> read_file(const char *name, FileBuffer &buffer)
{
    const int file = OpenTransientFile(name, O_RDONLY | PG_BINARY);
    if (file < 0 && errno == ENOENT)
        return std::nullopt;
    if (file < 0)
        report_file_error("open", name);
    const ssize_t size = read(file, buffer.data(), buffer.size());
    if (size < 0)
        report_file_error("read", name);
    CloseTransientFile(file);
    return std::string_view{buffer.data(), static_cast<size_t>(size)};
}

// The file has 0 for "never".
long long time_to_field(UnixTime time)
{
    return std::max<int64>(to_unix_ms(time), 0);
}

UnixTime time_from_field(int64 unix_ms)
{
    return unix_ms == 0 ? distant_past : from_unix_ms(unix_ms);
}

} // namespace

Lineage current_lineage()
{
    // Recovery gives the label this name once it has read it.
    FileBuffer buffer;
    const auto label = read_file(BACKUP_LABEL_OLD, buffer);
    return {current_timeline(), label ? checksum_of(*label) : 0};
}

std::optional<ServerRecord> read_server_record()
{
    FileBuffer buffer;
    const auto text = read_file(server_record_file, buffer);
    if (!text)
        return ServerRecord{};

    const auto number = [&text](std::string_view name) { return record_number(*text, name); };
    if (number("checksum") != checksum_of(text->substr(0, fields_size)))
        return std::nullopt;
    return ServerRecord{{static_cast<TimeLineID>(number("timeline").value_or(0)),
                         static_cast<uint32>(number("backup").value_or(0))},
                        time_from_field(number("ceiling").value_or(0)),
                        time_from_field(number("failover_floor").value_or(0)),
                        Millis{number("failover_lead").value_or(0)},
                        static_cast<Oid>(number("raised_in").value_or(0))};
}

void write_server_record(const ServerRecord &record)
{
    char fields[fields_size + 1];
    snprintf(fields, sizeof fields,
             "%s ceiling=%lld timeline=%u backup=%u failover_floor=%lld failover_lead=%lld "
             "raised_in=%u%*s",
             record_format.data(), time_to_field(record.ceiling), record.lineage.timeline,
             record.lineage.backup, time_to_field(record.failover_floor),
             static_cast<long long>(record.failover_lead.count()), record.raised_in, fields_size,
             "");
    char text[record_size + 1];
    snprintf(text, sizeof text, "%schecksum=%010u \n", fields, checksum_of(fields));

    const int file = OpenTransientFile(server_record_file, O_WRONLY | O_CREAT | PG_BINARY);
    if (file < 0)
        report_file_error("open", server_record_file);
    errno = ENOSPC; // for a short write, which sets none
    if (write(file, text, record_size) != record_size)
        report_file_error("write", server_record_file);
    // A failure needs no PANIC, because the next attempt writes everything again.
    if (pg_fdatasync(file) != 0)
        report_file_error("fsync", server_record_file);
    CloseTransientFile(file);
}

} // namespace snowflake
