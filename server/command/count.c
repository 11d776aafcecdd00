#include "server/command/count.h"

static void count_store(struct context *context, const struct request *request,
                        const struct result *result)
{
    struct command_counters *counters = &context->counters;
    struct class_counters *class = &counters->classes[result->class_id];
    if (result->outcome == OUTCOME_TOO_LARGE) {
        counter_add(&counters->store_too_large, 1);
        return;
    }
    if (result->outcome == OUTCOME_NO_MEMORY_TO_STORE) {
        counter_add(&counters->store_no_memory, 1);
        return;
    }
    counter_add(&class->cmd_set, 1);
    if (request->mode == STORE_CAS) {
        counter_add(result->outcome == OUTCOME_OK       ? &class->cas_hits
                    : result->outcome == OUTCOME_EXISTS ? &class->cas_badval
                                                        : &counters->cas_misses,
                    1);
    }
}

/* The counter for a hit or a miss; nullptr for a command that counts neither. */
static counter *lookup_counter(struct command_counters *counters, const struct request *request,
                               const struct result *result)
{
    struct class_counters *class = &counters->classes[result->class_id];
    bool hit = result->outcome == OUTCOME_OK;
    switch (request->command) {
    case COMMAND_GET:
        if (request->modifiers & REQUEST_TOUCH) {
            return hit ? &class->touch_hits : &counters->touch_misses;
        }
        return hit ? &class->get_hits : &counters->get_misses;
    case COMMAND_DELETE:
        return hit ? &class->delete_hits : &counters->delete_misses;
    case COMMAND_ARITHMETIC:
        if (hit ? result->flags & RESULT_CREATED : result->outcome != OUTCOME_NOT_FOUND) {
            return nullptr;
        }
        if (request->modifiers & REQUEST_DECREMENT) {
            return hit ? &class->decr_hits : &counters->decr_misses;
        }
        return hit ? &class->incr_hits : &counters->incr_misses;
    default:
        return nullptr;
    }
}

void count_operation(struct context *context, const struct operation *operation)
{
    const struct request *request = operation->request;
    if (request->command == COMMAND_STORE) {
        count_store(context, request, &operation->result);
        return;
    }
    counter *lookups = lookup_counter(&context->counters, request, &operation->result);
    if (lookups) {
        counter_add(lookups, 1);
    } else if (request->command == COMMAND_INSPECT) {
        counter_add(&context->counters.cmd_meta, 1);
    }
}
