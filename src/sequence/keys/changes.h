// Keeping up an index that a connection has made of some catalogs.
#pragma once

#include "pg/catalog.h"

namespace snowflake
{

// The relations whose invalidations have arrived since the index was last read. An object of this
// class must last as long as the process.
class ChangedRelations
{
public:
    // Calls read_all() at first and whenever it has lost track, and then read(relid) for each.
    template <typename ReadAll, typename Read>
    void catch_up(ReadAll read_all, Read read)
    {
        if (!std::exchange(is_listening_, true))
            watch_relations(note, PointerGetDatum(this));

        // An error leaves is_reading_ set, and changes may arrive during the reading.
        const bool was_cut_short = std::exchange(is_reading_, true);
        if (std::exchange(is_lost_, false) || was_cut_short) {
            count_ = 0;
            read_all();
        }
        while (count_ > 0)
            read(changed_[--count_]);
        is_reading_ = false;
    }

    void lose_track() { is_lost_ = true; }

private:
    static void note(Datum argument, Oid relid)
    {
        auto &self = *reinterpret_cast<ChangedRelations *>(DatumGetPointer(argument));
        if (!OidIsValid(relid) || self.count_ == self.changed_.size())
            self.lose_track();
        else if (self.count_ == 0 || self.changed_[self.count_ - 1] != relid)
            self.changed_[self.count_++] = relid;
    }

    std::array<Oid, 1024> changed_{};
    size_t count_ = 0;
    bool is_listening_ = false;
    bool is_lost_ = true;
    bool is_reading_ = false;
};

} // namespace snowflake
