// What one connection knows about a sequence: its binding, and its currval().
//
// PostgreSQL keeps currval() and lastval() where no extension can set them. So the values drawn
// from bound sequences are kept here, and every served call records whether PostgreSQL's value or
// ours is the current one.
#pragma once

#include "bind/label.h"
#include "segment/generator.h"
#include "snowflake/generator.h"

extern "C" {
#include "utils/hsearch.h"
}

namespace snowflake
{

class SessionSequence
{
public:
    // The result lasts until discard_all().
    static SessionSequence &of(Oid relid);

    int64 next_with_checks(CallSite &site);

    // Both are only for a site that next_with_checks() has left warm. If they return true, value()
    // is the new value.
    bool take_ready_value() { return segment_->take_ready_value() && take(segment_->last_value()); }
    bool take_ready_id(const CallSite &site)
    {
        return snowflake_generator.take_ready_id(site) && take(snowflake_generator.last_id());
    }

    bool is_segment() const { return binding_.kind == Binding::segment; }
    int64 value() const { return value_; }

    // Each takes the arguments of PostgreSQL's function of the same name, and calls that function
    // when it would give the right result.
    static Datum currval(FunctionCallInfo fcinfo);
    static Datum lastval(FunctionCallInfo fcinfo);
    static Datum setval(FunctionCallInfo fcinfo);

    // For DISCARD SEQUENCES. It raises generation().
    static void discard_all();
    static uint32 generation() { return generation_; }

    // InvalidOid stands for every relation.
    static void relation_invalidated(Oid relid);

    // Whether PostgreSQL's own currval() or lastval() may be out of date.
    static bool has_bound_values() { return has_bound_values_; }
    static bool is_latest_bound() { return latest_ != nullptr && latest_->has_value_; }

    // Call it when a nextval() that is not served is being compiled in the current memory context.
    // That call may draw from any sequence until the context is reset.
    static void expect_unserved_draws();

    // Notes that an unbound sequence may have given the latest value, so that lastval() fails
    // instead of returning an older bound one.
    static void doubt_latest();

private:
    explicit SessionSequence(Oid relid) : relid_(relid) {}

    // Takes nextval()'s lock, under which the binding is fixed, and reads the binding.
    void resolve()
    {
        if (unlikely(resolved_in_ != local_transaction_id()))
            resolve_again();
    }

    // Records a warm draw. The other fields that next_with_checks() sets stay right for as long as
    // the site is warm.
    bool take(int64 value)
    {
        value_ = value;
        latest_ = this;
        return true;
    }

    void remember(int64 value)
    {
        value_ = value;
        value_at_ = unserved_calls_;
        has_value_ = has_bound_values_ = true;
    }

    static SessionSequence *find(Oid relid);
    void invalidate();
    void resolve_again();
    int64 next_native(CallSite &site);
    int64 next_snowflake(CallSite &site);
    void check_snowflake(CallSite &site);
    void set_snowflake(int64 value, bool is_called);
    int64 read_value(bool is_in_doubt) const;
    bool can_draw_unserved() const;
    static bool may_have_drawn_unserved(uint64 since);

    static inline HTAB *table_;
    static inline uint32 generation_;
    static inline bool has_bound_values_;
    static inline uint64 unserved_calls_; // how many have been compiled and can no longer run
    static inline uint64 live_unserved_calls_;
    static inline SessionSequence *latest_; // what a served nextval() last drew from
    static inline uint64 latest_at_;        // unserved_calls_ at that time, if it was bound

    Oid relid_; // first, as the key of the table
    LocalTransactionId resolved_in_ = InvalidLocalTransactionId;
    bool knows_binding_ = false;
    bool has_value_ = false; // otherwise PostgreSQL has currval()
    Binding binding_{};
    int64 value_ = 0;
    uint64 value_at_ = 0; // unserved_calls_ when it was set

    Stamp checked_{};                     // for all but a segment, whose generator has its own
    Oid permitted_ = InvalidOid;          // the role that a native sequence was checked for
    SegmentGenerator *segment_ = nullptr; // for a segment

    // For a Snowflake sequence.
    int64 increment_ = 1;
    StandingChecks standing_;
    PageWatch sealed_page_;
};

} // namespace snowflake
