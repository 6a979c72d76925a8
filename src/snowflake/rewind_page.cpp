#include "snowflake/rewind_page.h"

namespace snowflake
{
namespace
{

// A file gets the OID of a catalog, or one of at least FirstNormalObjectId. A type's is neither.
constexpr RelFileLocator file{GLOBALTABLESPACE_OID, InvalidOid, INT8OID};

constexpr size_t contents_end = MAXALIGN(SizeOfPageHeaderData) + sizeof(RewindPage);
static_assert(std::is_trivially_copyable_v<RewindPage> && contents_end <= BLCKSZ);

SMgrRelation storage()
{
    return smgropen(file, INVALID_PROC_NUMBER);
}

bool has_page()
{
    return smgrexists(storage(), MAIN_FORKNUM) && smgrnblocks(storage(), MAIN_FORKNUM) > 0;
}

Buffer lock_page()
{
    const Buffer buffer = read_permanent_buffer(file, 0);
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    return buffer;
}

} // namespace

std::pair<RewindPage, XLogRecPtr> read_rewind_page()
{
    RewindPage contents;
    if (!has_page())
        return {contents, InvalidXLogRecPtr};
    const Buffer buffer = lock_page();
    Page page = BufferGetPage(buffer);
    if (!PageIsNew(page))
        memcpy(&contents, PageGetContents(page), sizeof contents);
    const XLogRecPtr lsn = PageGetLSN(page);
    UnlockReleaseBuffer(buffer);
    return {contents, lsn};
}

void write_rewind_page(const RewindPage &contents)
{
    // Replay needs no record of this, since it creates a file that is missing.
    if (!has_page()) {
        alignas(4096) std::array<char, BLCKSZ> zeros{}; // aligned for direct I/O
        smgrcreate(storage(), MAIN_FORKNUM, true);      // true: the file may be there already
        smgrextend(storage(), MAIN_FORKNUM, 0, zeros.data(), false);
    }

    const Buffer buffer = lock_page();
    Page page = BufferGetPage(buffer);
    START_CRIT_SECTION();
    PageInit(page, BLCKSZ, 0);
    memcpy(PageGetContents(page), &contents, sizeof contents);
    reinterpret_cast<PageHeader>(page)->pd_lower = contents_end;
    MarkBufferDirty(buffer);
    const XLogRecPtr lsn = log_newpage_buffer(buffer, true);
    END_CRIT_SECTION();
    UnlockReleaseBuffer(buffer);
    XLogFlush(lsn);
}

} // namespace snowflake
