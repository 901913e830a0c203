/* For each line "STEP BIAS COLUMNS OPTIONS", commits a rank's part of the series "s": four rows of
 * `field` and a ghost row, where element (i, j) is 10 i + j + BIAS; and BIAS as the scalar `time`.
 */
#include <dartio.h>

#include <stdio.h>
#include <stdlib.h>

static int put(dart_client *client, uint64_t step, double bias, uint64_t columns)
{
    uint32_t rank, ranks;
    dart_get_rank(client, &rank, &ranks);
    uint64_t shape[] = {4 * (uint64_t)ranks, columns}, start[] = {4 * (uint64_t)rank, 0};
    uint64_t count[] = {rank + 1 < ranks ? 5 : 4, columns};
    double values[5 * 10], *next = values;
    for (uint64_t i = 0; i < count[0]; i++) {
        for (uint64_t j = 0; j < columns; j++)
            *next++ = (double)(10 * (start[0] + i) + j) + bias;
    }
    dart_stream *stream;
    return dart_open_step(client, "s", step, &stream) ||
           dart_put(stream, "field", DART_FLOAT64, 2, shape, start, count, values) ||
           dart_put(stream, "time", DART_FLOAT64, 0, NULL, NULL, NULL, &bias) ||
           dart_close(stream, NULL);
}

int main(void)
{
    for (char line[4096], *rest; fgets(line, sizeof line, stdin); fflush(stdout)) {
        uint64_t step = strtoull(line, &rest, 10);
        double bias = strtod(rest, &rest);
        uint64_t columns = strtoull(rest, &rest, 10);
        dart_client *client;
        int failed =
            dart_init(rest, &client) || put(client, step, bias, columns) || dart_finalize(client);
        puts(failed ? dart_last_error() : "committed");
    }
    return 0;
}
