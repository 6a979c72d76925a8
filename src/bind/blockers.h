// The reasons why a sequence cannot be bound, collected so that one error can give them all.
#pragma once

#include "segment/open_sequence.h"

namespace snowflake
{

class Blockers
{
public:
    // A reason and its remedy, in sentences.
    void add(const char *reason) { text_ = has_any() ? psprintf("%s\n%s", text_, reason) : reason; }

    bool has_any() const { return text_ != nullptr; }

    // The reasons, one on each line.
    const char *text() const { return text_; }

private:
    const char *text_ = nullptr;
};

// Adds the properties that would let the sequence give a value twice, whichever generator it is
// bound to.
void add_guarantee_blockers(const OpenSequence &sequence, Blockers &blockers);

} // namespace snowflake
