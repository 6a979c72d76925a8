// What a default or a check does with a sequence's value, worked out from its stored expression.
// For a jump, trials.h runs what cannot be worked out, if that is safe.
//
// Everything here is in terms of the *count*: the sequence's value, negated if it counts down. So a
// count only rises.
#pragma once

#include "sequence/keys/trials.h"

namespace snowflake
{

// Holds every bigint exactly on 64-bit processors, and also fractions and infinity.
using Real = long double;
constexpr Real unlimited = HUGE_VALL;

// The counts from `first` to `last`.
struct CountSpan {
    Real first = -unlimited;
    Real last = unlimited;

    bool holds(Real count) const { return first <= count && count <= last; }
};

// What an expression gives, for the number `(scale * count + offset) / divisor`, rounded down.
struct KeyValue {
    enum Kind {
        unknown,  // nothing that depends on the count
        constant, // `offset`
        number,   // that number
        text,     // its digits, between `prefix` and `suffix` other characters
        length,   // the length of that text
    };

    Kind kind = unknown;
    Real scale = 0;
    Real offset = 0;
    Real divisor = 1;
    int prefix = 0;
    int suffix = 0;
    bool is_assumed = false; // it may well be smaller

    bool varies() const { return kind != unknown && kind != constant; }

    // The counts for which the number lies from `low` to `high`.
    CountSpan between(Real low, Real high) const;

    // The counts for which the text has at most so many characters.
    CountSpan fitting(Real characters) const;

    bool operator==(const KeyValue &other) const
    {
        return kind == other.kind && scale == other.scale && offset == other.offset &&
               divisor == other.divisor && prefix == other.prefix && suffix == other.suffix;
    }
};

// The highest integer that a type holds with no gap below it, through any domains.
Real type_limit(Oid type, int32 modifier);

// Asks about values that jump to far above the present ones, as at a binding.
struct KeyJump {
    bool ignores_integers = false; // smallint and integer count as bigint
    bool is_reference = false;     // the column may be meant for one particular key
    bool may_run = false;          // expressions may be tried out
};

// Collects the limits that one column's expressions and type put on the count.
class ColumnLimits
{
public:
    // Only the counts of `window` reach the column, as in a partition.
    //
    // A jump goes to the count after `position`. The limits that it has passed count too, and one
    // that rests on an assumption is only doubtful.
    ColumnLimits(Real position, CountSpan window, std::optional<KeyJump> jump = {})
        : position_(position), window_(window), jump_(jump)
    {
    }

    // The last count before the first that fails, or `unlimited`.
    Real nearest() const { return nearest_; }
    Real doubtful() const { return doubtful_; }

    // Says that the count after `last` fails.
    void end_at(Real last, bool is_doubtful = false);

    // A default, in which each draw from the sequence gives `drawn`.
    KeyValue read_default(Node *expression, Oid sequence, const KeyValue &drawn);

    // An expression of a table in which the column `number` holds `value`.
    KeyValue read_expression(Node *expression, AttrNumber number, const KeyValue &value);
    KeyValue read_generated(Node *expression, AttrNumber number, const KeyValue &value);
    void read_check(Node *condition, AttrNumber number, const KeyValue &value);

    // Runs the expression that has just been read, with its casts. If that is not possible and the
    // result `is_narrow`, a key that goes into it is doubtful.
    void try_out(Node *expression, bool is_narrow);

    // Converts a value to a type, with the checks of its domains.
    KeyValue convert(KeyValue value, Oid type, int32 modifier);

private:
    // A condition at the first count to come, and the last count before it next turns false.
    struct Truth {
        bool holds = true;
        Real last = unlimited;
    };

    KeyValue evaluate(Node *node);
    KeyValue compute(Node *node);
    KeyValue call(Oid function, const List *arguments, Oid type);
    KeyValue call_unknown(Oid function, const List *arguments, Oid type);
    KeyValue choose(const CaseExpr &choice);
    KeyValue operate(const OpExpr &operation);
    KeyValue concatenate(const List *parts, int first);
    KeyValue first_varying(const List *expressions);
    Truth judge(Node *condition, bool is_negated);
    Truth reason(Node *condition, bool is_negated);
    bool can_run() const;
    Trial run(Node *expression) const;
    static bool hides_key(Node *node, void *context);
    Truth compare(const OpExpr &comparison, bool is_negated);
    void match(const OpExpr &comparison);

    // Where a result is not stored, it may be cut short or rounded.
    bool minds_loss() const { return !jump_ || is_stored_; }

    Real position_;
    CountSpan window_;
    std::optional<KeyJump> jump_;
    Real nearest_ = unlimited;
    Real doubtful_ = unlimited;

    // What stands for `input_`: a draw from this sequence, or else this column or a domain's VALUE.
    Oid sequence_ = InvalidOid;
    AttrNumber column_ = InvalidAttrNumber;
    KeyValue input_;
    bool is_stored_ = false;
    bool is_in_domain_ = false;
    bool is_in_trial_ = false; // within a condition that has been run as a whole
};

} // namespace snowflake
