/* What libdartio does for the Python package alone. */
#include <dartio.h>
