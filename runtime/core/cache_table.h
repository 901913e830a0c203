/* Files and names as the keys of a table. */
#pragma once

#include "core/table.h"

static inline struct dio_stream_id dio_table_key(struct dio_key key)
{
    return (struct dio_stream_id){key.high, key.low};
}

static inline struct dio_key dio_key_of_entry(const struct dio_table_entry *entry)
{
    return (struct dio_key){entry->key.client, entry->key.serial};
}
