// All that segments and bindings need from remote ranges. src/remote implements it.
#pragma once

#include "segment/cache_slot.h"
#include "segment/open_sequence.h"

namespace snowflake
{

// Takes `count` consecutive values of an attached sequence.
RangeBuffer::Claim claim_remote(const OpenSequence &sequence, SlotHint &hint, int64 count);

// Makes native nextval() fail again after a setval() or a restart. It does nothing unless the
// sequence is parked.
void repark(Oid relid);

} // namespace snowflake
