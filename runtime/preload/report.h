/*
 * What the user is told. Under `dartio run` it also goes to the ledger, the file DARTIO_LEDGER, by
 * which a loss is known even if this process is killed or its status ignored. The ledger's reader,
 * experiments/dartio_testbed/run/intercept_log.py, describes the records.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

void report_configure(void);
void report_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
void report_match(size_t glob_index);

/* Between these two, something that the program believes done exists only in this process. */
void report_begun(const char *name);
void report_ended(const char *name);

/* The file goes to the file system as usual. Each `reason`, a literal, is printed once. */
void report_bypass(const char *name, const char *reason);

/* The file is not as the program left it, so the process will not exit with 0. */
void report_failure(const char *name, const char *reason);
void report_refusal(const char *name); /* of a rename or unlink, after such a failure */
bool report_any_failure(void);

void report_reset_after_fork(void);

/* Under `dartio run`, a loss stays known after its process has ended, as for a script's next rm. */
void report_loss_to_run(void);
bool report_any_loss_in_run(void);
