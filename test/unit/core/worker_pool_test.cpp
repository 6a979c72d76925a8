#include "core/lease.h"

#include <gtest/gtest.h>

namespace snowflake
{
namespace
{

std::vector<int64_t> ids_of(const WorkerPool &pool)
{
    std::vector<int64_t> ids;
    for (int64_t index = 0; index < pool.size(); ++index)
        ids.push_back(pool.at(index));
    return ids;
}

TEST(WorkerPool, ListsItsSpansInOrder)
{
    const WorkerPool pool = WorkerPool::parse(" 0 - 2, 7,9-10 ").value();
    EXPECT_EQ(ids_of(pool), (std::vector<int64_t>{0, 1, 2, 7, 9, 10}));
    for (const int64_t id : {0, 2, 7, 9, 10})
        EXPECT_TRUE(pool.contains(id)) << id;
    for (const int64_t id : {-1, 3, 6, 8, 11})
        EXPECT_FALSE(pool.contains(id)) << id;
}

TEST(WorkerPool, RefusesWhatIsNotRisingIds)
{
    for (const char *text : {"", " ", ",", "1,", ",1", "-1", "1-", "2-1", "1-2-3", "1,1", "0-5,5-9",
                             "4,2", "1 2", "a", "0x10", "1.5", "2147483648", "0-2147483648"})
        EXPECT_FALSE(WorkerPool::parse(text)) << text;
}

TEST(WorkerPool, ReachesItsLimitsAndNoFurther)
{
    EXPECT_EQ(WorkerPool::parse("0-2147483647")->size(), int64_t{1} << 31);

    std::string text = "0";
    for (size_t span = 1; span < WorkerPool::max_spans; ++span)
        text += "," + std::to_string(2 * span);
    EXPECT_EQ(WorkerPool::parse(text).value().size(), WorkerPool::max_spans);
    EXPECT_FALSE(WorkerPool::parse(text + ",1000"));
}

TEST(WorkerPool, LosesOneIdFromAnyPlace)
{
    const WorkerPool pool = WorkerPool::parse("0-2, 7").value();
    EXPECT_EQ(ids_of(pool.without(0)), (std::vector<int64_t>{1, 2, 7}));
    EXPECT_EQ(ids_of(pool.without(1)), (std::vector<int64_t>{0, 2, 7}));
    EXPECT_EQ(ids_of(pool.without(7)), (std::vector<int64_t>{0, 1, 2}));
    EXPECT_EQ(pool.without(5), pool);
}

TEST(WorkerPool, InADatacenterKeepsTheMachinesThatExist)
{
    EXPECT_EQ(ids_of(WorkerPool::parse("1, 30-40, 50")->in_datacenter(2)),
              (std::vector<int64_t>{65, 94, 95}));
    EXPECT_EQ(WorkerPool::parse("32-63")->in_datacenter(0).size(), 0);
}

} // namespace
} // namespace snowflake
