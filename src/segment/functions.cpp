// The SQL functions that draw from a sequence.

#include "pg/row.h"
#include "segment/generator.h"
#include "sequence/copy_batching.h"
#include "sequence/id_stream.h"

using namespace snowflake;

namespace
{

// Not inlined, so that a warm call needs no stack frame.
pg_noinline Datum draw_with_checks(FunctionCallInfo fcinfo)
{
    CallSite &site = site_of_generator(fcinfo, 1);
    PG_RETURN_INT64(SegmentGenerator::at(site, sequence_argument(fcinfo)).next_with_checks(site));
}

} // namespace

SQL_FUNCTION(segment_nextval)
{
    if (const CallSite *site = warm_site(fcinfo); site != nullptr && likely(!PG_ARGISNULL(0))) {
        auto &generator = *static_cast<SegmentGenerator *>(site->generator);
        if (likely(generator.relid() == PG_GETARG_OID(0)) && generator.take_ready_value())
            PG_RETURN_INT64(generator.last_value());
    }
    return draw_with_checks(fcinfo);
}

SQL_FUNCTION(segment_support)
{
    return replace_by_twin(fcinfo, "segment");
}

SQL_FUNCTION(segment_ids)
{
    const Oid relid = sequence_argument(fcinfo);
    return stream_ids(
        fcinfo, 1,
        [&](CallSite &site, int64 count) { SegmentGenerator::at(site, relid).check_supply(count); },
        [&](CallSite &site) { return SegmentGenerator::at(site, relid).next(site); });
}

SQL_FUNCTION(segment_reserve)
{
    const Range block =
        SegmentGenerator::of(sequence_argument(fcinfo)).reserve(count_argument(fcinfo, 1, 1));
    return Row{}.add_bigint(block.first).add_bigint(block.last()).to_datum(fcinfo);
}

SQL_FUNCTION(segment_currval)
{
    PG_RETURN_INT64(SegmentGenerator::of(sequence_argument(fcinfo)).current());
}
