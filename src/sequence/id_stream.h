// Returning `n` IDs one call at a time, in constant memory.
#pragma once

#include "pg/arguments.h"
#include "sequence/call_site.h"

extern "C" {
#include "funcapi.h"
}

namespace snowflake
{

// Calls check(site, n) once, and then next(site) for each row.
template <typename Check, typename Next>
Datum stream_ids(FunctionCallInfo fcinfo, int count_index, Check check, Next next)
{
    if (unlikely(SRF_IS_FIRSTCALL())) {
        const int64 count = count_argument(fcinfo, count_index, 0);
        FuncCallContext *stream = SRF_FIRSTCALL_INIT();
        CallSite *site = new_call_site(fcinfo, stream->multi_call_memory_ctx);
        stream->user_fctx = site;
        stream->max_calls = count;
        check(*site, count);
    }

    FuncCallContext *stream = SRF_PERCALL_SETUP();
    if (stream->call_cntr == stream->max_calls)
        SRF_RETURN_DONE(stream);
    const int64 id = next(*static_cast<CallSite *>(stream->user_fctx));
    SRF_RETURN_NEXT(stream, Int64GetDatum(id));
}

} // namespace snowflake
