// How much disk the wide copies will take, and whether there is that much.
#pragma once

#include "tools/online/shape.h"

namespace snowflake
{

class Room
{
public:
    void add(Oid source, const Shape &shape);

    // Says what is needed, or raises an error if a file system has less.
    void require() const;

private:
    void add_bytes(Oid tablespace, int64 bytes);

    List *disks_ = NIL;
    int64 largest_index_ = 0;
};

const char *pretty_size(int64 bytes);

} // namespace snowflake
