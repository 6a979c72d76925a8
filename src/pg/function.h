// The arguments and the results of SQL functions and triggers.
#pragma once

#include "pg/clock.h"

namespace snowflake
{

// Raises an error for a null argument. The generators are not STRICT, because a null result would
// hide the caller's mistake.
inline Datum required_argument(FunctionCallInfo fcinfo, int index, const char *name)
{
    if (unlikely(PG_ARGISNULL(index)))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("%s must not be null", name));
    return PG_GETARG_DATUM(index);
}

inline Oid sequence_argument(FunctionCallInfo fcinfo)
{
    return DatumGetObjectId(required_argument(fcinfo, 0, "seq"));
}

inline std::string_view text_argument(FunctionCallInfo fcinfo, int index, const char *name)
{
    auto *value = reinterpret_cast<text *>(DatumGetPointer(required_argument(fcinfo, index, name)));
    if (unlikely(VARATT_IS_COMPRESSED(value) || VARATT_IS_EXTERNAL(value)))
        value = pg_detoast_datum_packed(value);
    return {VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
}

int64 count_argument(FunctionCallInfo fcinfo, int index, int64 min);

// How many bytes of an invalid argument an error message quotes, as the precision for "%.*s".
int quoted_length(std::string_view argument);

// Our triggers run inside any role's command, and with no more than that role's rights.
inline const TriggerData &trigger_call(FunctionCallInfo fcinfo)
{
    if (!CALLED_AS_TRIGGER(fcinfo))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("this function can only be called as a trigger"));
    return *reinterpret_cast<TriggerData *>(fcinfo->context);
}

// The statement for which an event trigger was fired.
inline Node *triggering_statement(FunctionCallInfo fcinfo)
{
    if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("this function can only be called as an event trigger"));
    return reinterpret_cast<EventTriggerData *>(fcinfo->context)->parsetree;
}

// A note from the planner to a function, kept as the location of its call. A plan has no other
// place for one that leaves the call as the user wrote it. PostgreSQL takes every negative location
// for an unknown one.
enum CallNote : int { key_call_note = -2, maximum_note = -3, pinned_note = -4 };

inline bool has_note(const FmgrInfo &function, CallNote note)
{
    const Node *call = function.fn_expr;
    return call != nullptr && IsA(call, FuncExpr) &&
           reinterpret_cast<const FuncExpr *>(call)->location == note;
}

// One row of a function's result, filled column by column.
class Row
{
public:
    Row &add(Datum value, bool is_present = true)
    {
        Assert(count_ < values_.size());
        values_[count_] = value;
        nulls_[count_++] = !is_present;
        return *this;
    }

    Row &add_bigint(std::optional<int64> value)
    {
        return add(Int64GetDatum(value.value_or(0)), value.has_value());
    }

    Row &add_time(std::optional<UnixTime> time)
    {
        return add(TimestampTzGetDatum(to_timestamp(time.value_or(UnixTime{}))), time.has_value());
    }

    Row &add_text(const char *text);
    Row &add_interval(Millis duration);

    // As the result of a function with OUT parameters.
    Datum to_datum(FunctionCallInfo fcinfo);

    // As one more row of a function that has called begin_table().
    void append_to_table(FunctionCallInfo fcinfo);

private:
    std::array<Datum, 12> values_{};
    std::array<bool, 12> nulls_{};
    size_t count_ = 0;
};

void begin_table(FunctionCallInfo fcinfo);

} // namespace snowflake
