#include "pg/function.h"

namespace snowflake
{
namespace
{

TupleDesc result_columns(FunctionCallInfo fcinfo, MemoryContext context)
{
    MemoryContext previous = MemoryContextSwitchTo(context);
    TupleDesc columns = nullptr;
    if (get_call_result_type(fcinfo, nullptr, &columns) != TYPEFUNC_COMPOSITE)
        elog(ERROR, "function %u is not declared to return a row", fcinfo->flinfo->fn_oid);
    columns = BlessTupleDesc(columns);
    MemoryContextSwitchTo(previous);
    return columns;
}

} // namespace

int64 count_argument(FunctionCallInfo fcinfo, int index, int64 min)
{
    const int64 count = DatumGetInt64(required_argument(fcinfo, index, "n"));
    if (count < min)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("n must be at least %lld, not %lld", static_cast<long long>(min),
                       static_cast<long long>(count)));
    return count;
}

int quoted_length(std::string_view argument)
{
    return pg_mbcliplen(argument.data(), static_cast<int>(argument.size()), 60);
}

Row &Row::add_text(const char *text)
{
    return text != nullptr ? add(CStringGetTextDatum(text)) : add(0, false);
}

Row &Row::add_interval(Millis duration)
{
    auto *interval = static_cast<Interval *>(palloc0(sizeof(Interval)));
    interval->time = std::min(duration.count(), INT64_MAX / 1000) * 1000;
    return add(IntervalPGetDatum(interval));
}

Datum Row::to_datum(FunctionCallInfo fcinfo)
{
    FmgrInfo *function = fcinfo->flinfo;
    if (function->fn_extra == nullptr)
        function->fn_extra = result_columns(fcinfo, function->fn_mcxt);
    return HeapTupleGetDatum(
        heap_form_tuple(static_cast<TupleDesc>(function->fn_extra), values_.data(), nulls_.data()));
}

void Row::append_to_table(FunctionCallInfo fcinfo)
{
    const auto *result = castNode(ReturnSetInfo, fcinfo->resultinfo);
    tuplestore_putvalues(result->setResult, result->setDesc, values_.data(), nulls_.data());
}

void begin_table(FunctionCallInfo fcinfo)
{
    auto *result = castNode(ReturnSetInfo, fcinfo->resultinfo);
    if (result == nullptr || (result->allowedModes & SFRM_Materialize) == 0 ||
        result->expectedDesc == nullptr)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("this function returns a table, which cannot be used here"));

    MemoryContext query = result->econtext->ecxt_per_query_memory;
    MemoryContext previous = MemoryContextSwitchTo(query);
    result->returnMode = SFRM_Materialize;
    result->setDesc = CreateTupleDescCopy(result->expectedDesc);
    result->setResult = tuplestore_begin_heap((result->allowedModes & SFRM_Materialize_Random) != 0,
                                              false, work_mem);
    MemoryContextSwitchTo(previous);
}

} // namespace snowflake
