/* The environment, for a library that many threads may enter at once. setenv may free the table
 * that getenv is walking, though not the values. */
#pragma once

const char *dio_getenv(const char *name);

/* NULL unsets it. */
void dio_setenv(const char *name, const char *value);
