#include <cstring>
#include <utility>

#include <gtest/gtest.h>

#include "core/id_text.h"
#include "inputs.h"

namespace snowflake
{
namespace
{

TEST(Layout, DecodesWhatItEncodesAndOrdersByTime)
{
    Random random(1);
    for (int round = 0; round < 20000; ++round) {
        const Layout layout = random.layout();
        const IdFields fields{random.between(0, layout.last_tick()),
                              random.between(0, layout.max_worker()),
                              random.between(0, layout.max_sequence())};
        const int64_t id = layout.encode(fields) | random.between(0, layout.max_shard());
        ASSERT_GE(id, 0);
        ASSERT_LE(id, layout.max_id());
        ASSERT_EQ(layout.decode(id).tick, fields.tick);
        ASSERT_EQ(layout.decode(id).worker, fields.worker);
        ASSERT_EQ(layout.decode(id).sequence, fields.sequence);

        const UnixTime time = layout.start_of(fields.tick);
        if (time + layout.unit() >= distant_future)
            continue;
        const UnixTime within = time + Millis{random.between(0, layout.unit_ms - 1)};
        ASSERT_LE(layout.min_id_at(within), id);
        ASSERT_GE(layout.max_id_at(within), id);
        if (fields.tick < layout.last_tick()) {
            ASSERT_EQ(layout.min_id_at(time + layout.unit()), layout.max_id_at(time) + 1);
        }
    }
}

TEST(Layout, BoundsClampOutsideItsSpan)
{
    const Layout layout = layout_of("js53");
    EXPECT_EQ(layout.min_id_at(distant_past), 0);
    EXPECT_EQ(layout.max_id_at(layout.epoch() - Millis{1}), 0);
    EXPECT_EQ(layout.min_id_at(distant_future), (int64_t{1} << 53) - 1);
    EXPECT_EQ(layout.max_id_at(layout.runs_out()), (int64_t{1} << 53) - 1);
    EXPECT_EQ(layout.tick_at(layout.epoch() - Millis{1}), -1);
}

TEST(Layout, SixtyFourBitsRunOutBeforeTheSign)
{
    const Layout layout = layout_of("discord");
    EXPECT_EQ(layout.max_id(), INT64_MAX);
    EXPECT_EQ(layout.last_tick(), (int64_t{1} << 41) - 1);
}

TEST(Layout, OnlyThePlaceOfBitsDecidesOnSharingACounter)
{
    EXPECT_TRUE(layout_of("twitter").places_bits_like(layout_of("leaf")));
    EXPECT_TRUE(layout_of("default").places_bits_like(layout_of("tsid")));
    EXPECT_FALSE(layout_of("default").places_bits_like(layout_of("twitter")));
    EXPECT_FALSE(layout_of("leaf").places_bits_like(
        layout_of("time=41 sequence=12 worker=10 unit=1ms epoch=1288834974657")));
}

TEST(Layout, StoredFormNeverChanges)
{
    const Layout layout = layout_of("time=30 sequence=8 datacenter=3 machine=4 unit=10ms epoch=5");
    std::array<unsigned char, 16> expected{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 30, 7, 3, 8, 1, 0};
    const int64_t epoch = 5;
    const uint16_t unit = 10;
    std::memcpy(&expected[0], &epoch, sizeof epoch);
    std::memcpy(&expected[8], &unit, sizeof unit);
    EXPECT_EQ(std::memcmp(&layout, expected.data(), expected.size()), 0);
}

TEST(Layout, AShardIsStoredAsTheLowEndOfTheSequence)
{
    Layout sharded = layout_of("time=41 worker=4 sequence=10 shard=8 unit=1ms epoch=0");
    const Layout whole = layout_of("time=41 worker=4 sequence=18 unit=1ms epoch=0");
    EXPECT_TRUE(sharded.places_bits_like(whole));
    EXPECT_EQ(std::exchange(sharded.shard_bits, 0), 8);
    EXPECT_TRUE(sharded == whole);
}

TEST(LayoutText, EveryLayoutReadsBackFromItsName)
{
    Random random(2);
    for (int round = 0; round < 20000; ++round) {
        const Layout layout = random.layout();
        ASSERT_TRUE(layout_of(layout_name(layout).data()) == layout) << layout_name(layout).data();
    }
    for (const Preset &preset : presets) {
        EXPECT_EQ(layout_name(layout_of(layout_spec(preset.layout).data())).data(), preset.name);
    }
}

TEST(LayoutText, SpellingMakesNoDifference)
{
    for (const char *text : {
             "  SonyFlake, ",
             "TIME=39,SEQUENCE=8,WORKER=16,UNIT=10MS,EPOCH=2014-09-01t00:00:00z",
             "epoch = 1409529600000 unit = 10 ms,\ttime = 39\nsequence=8 ,, worker=16",
             "time=39 sequence=8 worker=16 epoch=2014-09-01 09:00+09 unit=10ms",
             "time=39 sequence=8 worker=16 epoch=2014-09-01 08:00:00 +0800 unit=10ms",
             "time=39 sequence=8 worker=16 unit=10ms epoch=2014-08-31 19:00  -05:00",
             "time=39 sequence=8 worker=16 unit=10ms epoch=2014-09-01 00:00:00 UTC",
             "time=39 sequence=8 worker=16 epoch=2014-09-01 gmt, unit=10ms",
             "time=39; sequence=8; machine=16; unit='10 ms'; epoch=\"2014-09-01 00:00\"",
             "'sonyflake'",
             "time=39 sequence=8 worker=16 unit=10ms epoch=2014-08-31T18:30:00.000000-05:30",
         }) {
        EXPECT_STREQ(layout_name(layout_of(text)).data(), "sonyflake") << text;
    }
    EXPECT_TRUE(layout_of("time=41 datacenter=5 worker=5 sequence=12 unit=1ms epoch=2020-01-01") ==
                layout_of("default"));
}

TEST(LayoutText, PointsAtTheWordAtFault)
{
    const std::pair<const char *, const char *> cases[] = {
        {"twiter", "twiter"},
        {"twitter leaf", "leaf"},
        {"worker=10 time=41", "worker=10"},
        {"time=41 node=10", "node=10"},
        {"time=41 worker sequence=12", "worker"},
        {"time=41 time=41", "time=41"},
        {"time=0", "time=0"},
        {"time=41 worker=-1", "worker=-1"},
        {"time=41 worker=99999999999999999999", "worker=99999999999999999999"},
        {"time=41 worker=12 sequence=12", "sequence=12"},
        {"time=1 worker=31 sequence=32", "sequence=32"},
        {"time=41 worker=5 machine=5", "machine=5"},
        {"time=41 machine=5 datacenter=5", "datacenter=5"},
        {"time=41 datacenter=5 sequence=12 machine=5", "sequence=12"},
        {"time=41 shard=8 sequence=10", "shard=8"},
        {"time=41 sequence=10 worker=4 shard=8", "shard=8"},
        {"time=41 sequence=10 shard=8 worker=4", "worker=4"},
        {"time=41 sequence=10 shard=0", "shard=0"},
        {"time=41 worker=4 sequence=12 shard=8", "shard=8"},
        {"time=41 unit=2s", "unit=2s"},
        {"time=41 unit=1001ms", "unit=1001ms"},
        {"time=41 unit=0ms", "unit=0ms"},
        {"time=41 unit=1", "unit=1"},
        {"time=41 epoch=2023-02-29", "epoch=2023-02-29"},
        {"time=41 epoch=2020-01-01 00:00 CST", "epoch=2020-01-01 00:00 CST"},
        {"time=41 epoch=2020-01-01 00:00 UTC+8", "epoch=2020-01-01 00:00 UTC+8"},
        {"time=41 epoch=now", "epoch=now"},
        {"time=41 epoch=2020-01-01T00:00:00.0001", "epoch=2020-01-01T00:00:00.0001"},
        {"time=41 sequence=12 unit=1ms", ""},
    };
    for (const auto &[text, word] : cases) {
        const ParsedLayout parsed = parse_layout(text);
        EXPECT_NE(parsed.status, ParsedLayout::Status::ok) << text;
        EXPECT_EQ(parsed.word, word) << text;
    }
}

ParsedLayout parse_with_epoch(const std::string &epoch)
{
    return parse_layout("time=41 sequence=12 unit=1ms epoch=" + epoch);
}

TEST(LayoutText, ANumberThatIsUnlikelyAsMillisecondsIsAmbiguous)
{
    for (const char *epoch : {"2020", "20200101", "1577836800", "946684800", "-2208988800",
                              "202001010000", "20200101000000", "240101"}) {
        const ParsedLayout parsed = parse_with_epoch(epoch);
        EXPECT_EQ(parsed.status, ParsedLayout::Status::ambiguous_epoch) << epoch;
        EXPECT_EQ(parsed.layout.epoch_ms, std::stoll(epoch));
        EXPECT_TRUE(layout_of(layout_name(parsed.layout).data()) == parsed.layout);
    }
    for (const char *epoch : {"0", "-1", "86400000", "315532800000", "1577836800000",
                              "-2208988800000", "2020-01-01", "1970-01-19T06:17:16.800Z"}) {
        EXPECT_EQ(parse_with_epoch(epoch).status, ParsedLayout::Status::ok) << epoch;
    }
}

TEST(IdText, ReadsBackAndSortsLikeTheNumber)
{
    Random random(3);
    for (int round = 0; round < 20000; ++round) {
        const Alphabet &alphabet = round % 2 == 0 ? base62 : base32;
        const int64_t a = random.between(0, INT64_MAX) >> random.between(0, 62);
        const int64_t b = random.between(0, INT64_MAX) >> random.between(0, 62);
        ASSERT_EQ(id_from_text(id_to_text(a, alphabet).data(), alphabet).id, a);
        ASSERT_EQ(id_to_text(a, alphabet) < id_to_text(b, alphabet), a < b);
    }
}

TEST(IdText, RefusesWhatIsNoBigint)
{
    EXPECT_STREQ(id_to_text(INT64_MAX, base62).data(), "AzL8n0Y58m7");
    EXPECT_EQ(id_from_text("AzL8n0Y58m8", base62).status, ParsedId::Status::too_large);
    for (const char *text : {"", " ", "-1", "a b", "000000000000"})
        EXPECT_EQ(id_from_text(text, base62).status, ParsedId::Status::malformed) << text;

    EXPECT_STREQ(id_to_text(INT64_MAX, base32).data(), "7ZZZZZZZZZZZZ");
    EXPECT_EQ(id_from_text("8000000000000", base32).status, ParsedId::Status::too_large);
    for (const char *text : {"", "-", "U", "a b", "1*", "00000000000000"})
        EXPECT_EQ(id_from_text(text, base32).status, ParsedId::Status::malformed) << text;
}

} // namespace
} // namespace snowflake
