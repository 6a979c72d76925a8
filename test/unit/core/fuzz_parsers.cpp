// libFuzzer target: whatever a parser accepts must read back the same from its own output.

#include "core/id_text.h"
#include "core/layout.h"
#include "core/lease.h"
#include "fuzzing.h"

using namespace snowflake;

namespace
{

void check_layout(std::string_view text)
{
    const ParsedLayout parsed = parse_layout(text);
    if (parsed.status != ParsedLayout::Status::ok &&
        parsed.status != ParsedLayout::Status::ambiguous_epoch) {
        require(parsed.problem != nullptr && text.find(parsed.word) != std::string_view::npos);
        return;
    }
    const Layout &layout = parsed.layout;
    require(parse_layout(layout_name(layout).data()).layout == layout);
    require(layout.runs_out() > layout.epoch());
    require((layout.encode(layout.decode(layout.max_id())) | layout.max_shard()) ==
            layout.max_id());
}

} // namespace

void check_input(std::string_view text)
{
    check_layout(text);

    for (const Alphabet &alphabet : {base62, base32}) {
        if (const ParsedId parsed = id_from_text(text, alphabet);
            parsed.status == ParsedId::Status::ok)
            require(id_from_text(id_to_text(parsed.id, alphabet).data(), alphabet).id == parsed.id);
    }
    if (const auto pool = WorkerPool::parse(text))
        require(pool->contains(pool->at(pool->size() - 1)));
}
