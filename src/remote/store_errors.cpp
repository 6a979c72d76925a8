#include "remote/store_errors.h"

#include "server/compat.h"

namespace snowflake
{

int sqlstate_for(RangeStatus status)
{
    switch (status) {
    case RangeStatus::exhausted:
        return ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED;
    case RangeStatus::unsafe:
    case RangeStatus::mismatch:
        return ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
    case RangeStatus::lost_data:
        return ERRCODE_DATA_CORRUPTED;
    default:
        // Not class 08, which drivers take to mean that their own connection is gone.
        return ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION;
    }
}

const char *hint_for(RangeStatus status)
{
    switch (status) {
    case RangeStatus::exhausted:
        return "Widen the sequence with ALTER SEQUENCE.";
    case RangeStatus::unsafe:
        return "Change the store's configuration, or accept the risk of duplicates with the "
               "server option allow_unsafe.";
    case RangeStatus::mismatch:
        return "Attach the key with the same servers, in the same order, and the same stripe "
               "everywhere.";
    case RangeStatus::lost_data:
        return "The store has lost data. Call setval() with a value above all that any server "
               "has received, and then segment_attach() again.";
    default:
        return "Check the stores. Each is used again by itself once it answers.";
    }
}

} // namespace snowflake
