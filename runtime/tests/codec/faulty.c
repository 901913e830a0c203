/* An operator that halves a block whose halves are equal, and has the fault that fault=... names.
 */
#include <dartio_operator.h>

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int create(const dart_parameter *parameters, size_t count, void **state,
                  dart_complaint *complaint)
{
    (void)complaint;
    *state = (void *)(count > 0 ? parameters[0].value : "none");
    return 0;
}

static bool is(const char *fault, const char *name)
{
    return strcmp(fault, name) == 0;
}

static int encode(void *fault, const void *input, size_t input_size, void *output,
                  size_t *output_size, dart_complaint *complaint)
{
    size_t half = input_size / 2;
    while (is(fault, "hangs"))
        pause();
    if (is(fault, "fails")) {
        snprintf(complaint->text, sizeof complaint->text, "out of order");
        return -EIO;
    }
    if (input_size % 2 || memcmp(input, (const char *)input + half, half) != 0)
        return -ENOSPC;
    memcpy(output, input, half);
    if (is(fault, "corrupts"))
        *(uint8_t *)output ^= 1;
    *output_size = is(fault, "boasts") ? input_size + 1 : half;
    return 0;
}

static int decode(void *fault, const void *input, size_t input_size, void *output,
                  size_t *output_size, dart_complaint *complaint)
{
    (void)complaint;
    bool at_receiver = is(program_invocation_short_name, "dartio-receiver");
    if (at_receiver && is(fault, "fails-there"))
        return -EIO;
    memcpy(mempcpy(output, input, input_size), input, input_size);
    if (at_receiver && is(fault, "corrupts-there"))
        *(uint8_t *)output ^= 1;
    *output_size = 2 * input_size;
    return 0;
}

const dart_operator dartio_operator = {
    DART_OPERATOR_VERSION, "faulty", create, .encode = encode, .decode = decode,
};
