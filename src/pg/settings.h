// The settings that hold for the whole server. They change on reload only. Except for text, a
// setting's default is the value that its variable has when it is defined.
#pragma once

#include "core/clock.h"
#include "pg/compat.h"

namespace snowflake
{

void define_integer_setting(const char *name, const char *description, int &variable, int min,
                            int max, int flags = 0);
void define_boolean_setting(const char *name, const char *description, bool &variable);
void define_enum_setting(const char *name, const char *description, int &variable,
                         const config_enum_entry *values);
void define_text_setting(const char *name, const char *description, char *&variable,
                         const char *default_text, GucStringCheckHook check,
                         GucStringAssignHook assign, int flags = 0);

// Whether define_text_setting() is calling its check hook. PostgreSQL replaces a value that is
// rejected then by the default.
bool is_defining_setting();

// Reads the configuration again if this process has had a SIGHUP.
void reload_settings_if_asked();

// Raises an error if this connection lacks the server's value of a setting, because a value of its
// own has displaced it. settings.cpp explains how that happens.
void require_server_settings();

// A backend reads the configuration only between its client's messages, so one that runs a long
// procedure falls behind the others. Where that matters, each process offers each new reading to a
// Published in shared memory, and all processes use the newest reading there. An "edition" is a
// number that changes whenever the published values do.
//
// This is the part of Published that does not depend on the values.
class Publication
{
public:
    using Edition = uint32;

    Edition edition() const { return edition_; }

    // Starts a new edition, so that every process recomputes what it has derived from the values.
    void reissue() { ++edition_; }

protected:
    explicit Publication(int tranche) { LWLockInitialize(&lock_, tranche); }

    bool is_empty() const { return !read_at_; }

    // If this process has read the configuration last, records when and returns true. The caller
    // holds the lock.
    bool accept_own_reading();

    LWLock lock_{};

private:
    std::optional<TimestampTz> read_at_; // of the published values
    Millis offset_{};                    // of the wall clock from the monotonic one, at that time

    // Sequentially consistent: whoever sees an edition sees all that was stored before it began.
    std::atomic<Edition> edition_{1};
};

// There is one of these in shared memory for each type of `Values`.
template <typename Values>
class Published : public Publication
{
public:
    explicit Published(int tranche) : Publication(tranche) {}

    // Offers this process's `own` values if they are new, and returns the server's. What the result
    // refers to stays the same until the next call.
    const Values &current(const Values &own)
    {
        const bool has_news =
            (PgReloadTime != offered_at_ || !(own == offered_)) && ConfigReloadPending == 0;
        if (unlikely(has_news || seen_edition_ != edition()))
            catch_up(own, has_news);
        return seen_;
    }

    // The edition that current() last gave.
    static Edition seen_edition() { return seen_edition_; }

private:
    pg_noinline void catch_up(const Values &own, bool has_news)
    {
        LWLockAcquire(&lock_, LW_EXCLUSIVE);
        if (has_news) {
            const bool is_change = is_empty() || !(own == values_);
            if (accept_own_reading() && is_change) {
                values_ = own;
                reissue();
            }
            offered_ = own;
            offered_at_ = PgReloadTime;
        }
        seen_ = is_empty() ? own : values_;
        seen_edition_ = edition();
        LWLockRelease(&lock_);
    }

    Values values_{};

    // Each process has its own of these.
    static inline Values seen_{};
    static inline Edition seen_edition_ = 0;
    static inline Values offered_{};
    static inline TimestampTz offered_at_ = DT_NOBEGIN;
};

} // namespace snowflake
