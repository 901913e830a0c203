/* dart_init's options: from its string, else from DARTIO_<OPTION>, else from the launcher. */
#pragma once

#include "core/client.h"
#include "fabric/domains.h"
#include "pipeline/chain.h"

#include <linux/limits.h>

struct dio_settings {
    char *contact_path; /* absolute, for the application may change directory; the caller frees */
    char *follow_while_path;                                              /* likewise, or NULL */
    char interface[DIO_DOMAIN_NAME_BYTES], domain[DIO_DOMAIN_NAME_BYTES]; /* or "" */
    char trace_directory[PATH_MAX];                                       /* or "" */
    char operators[DIO_CHAIN_MAX_BYTES + 2]; /* with room to be too long, and so refused */
    bool knows_ranks;                        /* well enough to say when a step is complete */
    bool knows_run;                          /* well enough to keep two launches' parts apart */
    struct dio_client_config core;
};

int dio_settings_parse(const char *options, struct dio_settings *settings);
