// libFuzzer target: whatever a parser accepts must read back the same from its own output.

#include "core/base62.h"
#include "core/layout.h"
#include "core/lease.h"
#include "fuzzing.h"

using namespace snowflake;

namespace
{

void check_layout(std::string_view text)
{
    const ParsedLayout parsed = parse_layout(text);
    if (parsed.status != ParsedLayout::Status::ok) {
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

    if (const ParsedBase62 parsed = from_base62(text); parsed.status == ParsedBase62::Status::ok)
        require(from_base62({to_base62(parsed.id).data(), base62_length}).id == parsed.id);
    if (const auto pool = WorkerPool::parse(text))
        require(pool->contains(pool->at(pool->size() - 1)));
}
