#include "base/launcher.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/units.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

/* Slurm's come last: under mpirun they describe the launcher's daemon, not the rank. */
static const char *const rank_variables[] = {
    "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PALS_RANKID", "PMIX_RANK", "SLURM_PROCID", NULL};
/* Not SLURM_NTASKS, which a program that a batch script starts by itself has too. */
static const char *const size_variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                             "SLURM_STEP_NUM_TASKS", NULL};
static const char *const local_rank_variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                                   "PALS_LOCAL_RANKID", "SLURM_LOCALID", NULL};

struct launcher {
    const char *mark;          /* is set in the processes that it starts */
    const char *id;            /* differs from launch to launch; NULL if nothing does */
    const char *qualifiers[2]; /* tell apart the launches that may have one id */
};

/* Only the first that has left its mark counts, for the later ones may have started it: one Slurm
 * step can run mpiexec twice. A qualifier must reach every rank, which a batch system's job id need
 * not. A requeued Slurm job keeps its id, and counts its steps from 0 again. */
static const struct launcher launchers[] = {
    {"JSM_NAMESPACE_RANK"}, /* LSF's jsrun, which sets Open MPI's variables too */
    {"OMPI_COMM_WORLD_RANK", "PMIX_NAMESPACE", {"OMPI_MCA_orte_precondition_transports"}},
    {"I_MPI_HYDRA_UUID", "I_MPI_HYDRA_UUID"},
    {"MPI_LOCALNRANKS"}, /* MPICH's Hydra */
    {"PALS_APID", "PALS_APID", {"SLURM_JOB_ID", "SLURM_RESTART_COUNT"}},
    {"FLUX_TASK_RANK", "FLUX_JOB_ID"},
    {"PMIX_NAMESPACE", "PMIX_NAMESPACE", {"SLURM_JOB_ID", "SLURM_RESTART_COUNT"}},
    {"SLURM_STEP_ID", "SLURM_STEP_ID", {"SLURM_JOB_ID", "SLURM_RESTART_COUNT"}},
};

static uint32_t first_of(const char *const *variables, uint32_t fallback)
{
    for (; *variables; variables++) {
        const char *text = dio_getenv(*variables);
        uint64_t value;
        if (text && dio_parse_quantity(text, DIO_QUANTITY_COUNT, &value) && value < UINT32_MAX)
            return (uint32_t)value;
    }
    return fallback;
}

uint32_t dio_launcher_rank(void)
{
    return first_of(rank_variables, 0);
}

uint32_t dio_launcher_ranks(void)
{
    return first_of(size_variables, 1);
}

/* PMIx omits it too, but a lone process gives itself PMIX_RANK=0 in MPI_Init. */
bool dio_launcher_omits_ranks(void)
{
    return dio_getenv("PALS_RANKID") && first_of(size_variables, 0) == 0;
}

uint32_t dio_launcher_local_rank(void)
{
    return first_of(local_rank_variables, 0);
}

static const char *or_empty(const char *variable)
{
    const char *value = variable ? dio_getenv(variable) : NULL;
    return value ? value : "";
}

static const struct launcher *innermost_launcher(void)
{
    for (size_t i = 0; i < DIO_COUNT(launchers); i++) {
        if (or_empty(launchers[i].mark)[0])
            return &launchers[i];
    }
    return NULL;
}

/* A launcher that started fewer processes than there are ranks has left the rest to a script, which
 * may start them more than once. */
struct dio_launch_name dio_launcher_run(uint32_t ranks)
{
    struct dio_launch_name name = {""};
    const struct launcher *launcher = innermost_launcher();
    if (launcher && or_empty(launcher->id)[0]) {
        snprintf(name.text, sizeof name.text, "%s.%s.%s", or_empty(launcher->qualifiers[0]),
                 or_empty(launcher->qualifiers[1]), or_empty(launcher->id));
        name.is_unique = first_of(size_variables, ranks) >= ranks;
    } else {
        snprintf(name.text, sizeof name.text, "%s", or_empty("SLURM_JOB_ID"));
    }
    return name;
}

/* Slurm's name comes first, for several of its nodes may be one host. */
static const char *node_name(struct utsname *host)
{
    const char *name = or_empty("SLURMD_NODENAME");
    return name[0] || uname(host) != 0 ? name : host->nodename;
}

int dio_launcher_expand_path(const char *path, char expanded[PATH_MAX])
{
    struct utsname host;
    const char *node = node_name(&host);
    size_t used = 0;
    for (const char *rest = path;; rest++) {
        size_t length = strcspn(rest, "/");
        bool is_node = length == 2 && strncmp(rest, "%h", 2) == 0;
        used += (size_t)snprintf(expanded + used, PATH_MAX - used, "%.*s%.1s",
                                 (int)(is_node ? strlen(node) : length), is_node ? node : rest,
                                 rest + length);
        if (used >= PATH_MAX)
            return dio_fail(-ENAMETOOLONG, "the path %.40s... is too long", path);
        rest += length;
        if (!*rest)
            return 0;
    }
}
