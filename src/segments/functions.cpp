// The SQL functions that draw from a sequence.

#include "segments/generator.h"
#include "server/id_stream.h"
#include "server/row.h"

using namespace snowflake;

SQL_FUNCTION(segment_nextval)
{
    CallSite &site = call_site(fcinfo);
    PG_RETURN_INT64(SegmentGenerator::at(site, sequence_argument(fcinfo)).next(site));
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
