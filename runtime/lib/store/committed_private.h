/* Shared by committed.c (opening) and committed_read.c. */
#pragma once

#include "store/committed.h"

#define DIO_NOT_OPENED INT_MIN /* unlike any error */

/* Fails with the message for a negative errno. */
int dio_committed_explain(int error);

/* Gives the seal of the file that has the name now, from fresh records; or -ESTALE, without a
 * message, if that is another commit or none. */
int dio_committed_identify_anew(struct dio_catalog *catalog, const struct dio_committed *file,
                                struct dio_seal *seal);
