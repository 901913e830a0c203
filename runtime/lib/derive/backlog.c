/* Which steps the operators have yet to read. It goes by what is on disk, as --keep does. */
#include "derive/deriver.h"

#include "derive/ledger.h"

/* A debt stays until all its steps are settled, so the statuses tell how far it has got. */
static bool is_unsettled(const struct dio_output *debt, const struct dio_outputs *statuses)
{
    bool has_status = false;
    for (size_t i = 0; i < statuses->list.count; i++) {
        const struct dio_output *status = &statuses->list.items[i];
        if (status->state == DIO_OUTPUT_PENDING)
            return true;
        has_status |= strcmp(status->suffix, debt->suffix) == 0;
    }
    return !has_status;
}

/* Another user's debt may never be paid. */
bool dio_deriver_needs_step(int root, const char *series, uint64_t number)
{
    struct dio_step_id step = {series, number};
    struct dio_outputs debts = {0}, statuses = {0};
    dio_outputs_read_all(root, DIO_LEDGER_DEBTS, DIO_DEBT_ENDING, &debts);
    if (debts.list.count > 0)
        dio_statuses_read(root, step, &statuses);
    bool owed = false;
    for (size_t i = 0; i < debts.list.count && !owed; i++) {
        const struct dio_output *debt = &debts.list.items[i];
        owed = debt->is_trusted && dio_step_id_compare(debt->step, step) == 0 &&
               is_unsettled(debt, &statuses);
    }
    dio_outputs_free(&debts);
    dio_outputs_free(&statuses);
    return owed;
}
