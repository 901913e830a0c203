/* careless-read PROVIDER PLACE: one read within this process, by runtime/lib/fabric with
 * mistakes.h. */
#include "mistakes.h"

#include "check/check.h"
#include "fabric/fabric.c" // NOLINT(bugprone-suspicious-include)

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct check check = check_begin(60 * DIO_SECOND_NS, false);
    check_read_here(&check, argv[1], argv[2], 1, DIO_BLOCK_MIN_BYTES);
    return check_end(&check);
}
