#include "sequence/session.h"

namespace snowflake
{

static HTAB *sequences;

void note_catalog_change()
{
    ++catalog_version;
    CallSite::expire_stamps();
}

// A privilege can come from a role, or from owning the database.
void watch_catalogs()
{
    for (const SysCacheIdentifier cache : {RELOID, SEQRELID, AUTHOID, AUTHMEMROLEMEM, DATABASEOID})
        CacheRegisterSyscacheCallback(
            cache, [](Datum, CacheId, uint32) { note_catalog_change(); }, 0);
}

SessionSequence *SessionSequence::find(Oid relid)
{
    if (sequences == nullptr)
        return nullptr;
    return static_cast<SessionSequence *>(hash_search(sequences, &relid, HASH_FIND, nullptr));
}

SessionSequence &SessionSequence::add(Oid relid)
{
    if (SessionSequence *found = find(relid))
        return *(last_used = found);

    // Made-up OIDs must not fill the table.
    SequenceLock lock{relid};
    lock.acquire();
    if (relation_kind(relid) != RELKIND_SEQUENCE) {
        static SessionSequence no_sequence{};
        return no_sequence = {lock};
    }

    if (sequences == nullptr) {
        HASHCTL control{};
        control.keysize = sizeof(Oid);
        control.entrysize = sizeof(SessionSequence);
        sequences = hash_create("pg_snowflake sequences", 16, &control, HASH_ELEM | HASH_BLOBS);
    }
    last_used = new (hash_search(sequences, &relid, HASH_ENTER, nullptr)) SessionSequence{lock};
    return *last_used;
}

// Entries that hold nothing else go, or a pooled connection would keep one for every temporary
// sequence that it has ever had.
void SessionSequence::discard_served()
{
    last_used = nullptr;
    CallSite::close_fast_paths();
    if (sequences == nullptr)
        return;
    HASH_SEQ_STATUS scan;
    hash_seq_init(&scan, sequences);
    while (auto *sequence = static_cast<SessionSequence *>(hash_seq_search(&scan))) {
        sequence->served = {};
        if (sequence->segment.transaction == InvalidLocalTransactionId)
            hash_search(sequences, &sequence->lock.relid, HASH_REMOVE, nullptr);
    }
}

} // namespace snowflake
