#include "bench/load/workload.h"

#include "bench/load/content.h"
#include "bench/load/random.h"

#include <time.h>

enum {
    /* The protocol reads anything longer as a date. */
    LONGEST_RELATIVE_TTL = 30 * 86400,
};

struct workload workload_make(const struct options *options, struct trace *trace, unsigned thread)
{
    return (struct workload){
        .options = options,
        .trace = trace,
        .zipf = zipf_make(options->keys, options->popularity.zipf_exponent),
        .random = random_mix(random_mix(options->seed) + thread),
        .next_in_sequence = thread,
        .next_to_prefill = thread,
    };
}

static uint32_t ttl_on_wire(uint32_t seconds)
{
    return seconds > LONGEST_RELATIVE_TTL ? (uint32_t)time(nullptr) + seconds : seconds;
}

/* A key keeps its sizes and TTL from request to request, whatever the seed. */
static struct command command_for(const struct options *options, enum operation operation,
                                  uint32_t key)
{
    uint64_t traits = key;
    struct command command = {
        .records = options->records,
        .key = key,
        .operation = operation,
        .counter = operation == OP_INCR,
        .first = true,
        .last = true,
    };
    command.key_size = distribution_sample(&options->key_size, random_next(&traits));
    command.value_size = distribution_sample(&options->value_size, random_next(&traits));
    command.ttl = ttl_on_wire(distribution_sample(&options->ttl, random_next(&traits)));
    return command;
}

static uint32_t choose_key(struct workload *workload)
{
    const struct options *options = workload->options;
    if (options->popularity.sequential) {
        uint64_t position = workload->next_in_sequence;
        workload->next_in_sequence += options->threads;
        return options->first_key + position % options->keys;
    }
    uint32_t rank = zipf_rank(&workload->zipf, &workload->random);
    return options->first_key + zipf_scatter(&workload->zipf, rank);
}

static unsigned next_from_trace(struct workload *workload, struct command *command)
{
    struct trace_record record;
    if (!trace_next(workload->trace, &record)) {
        return 0;
    }
    *command = command_for(workload->options, record.operation, record.key);
    command->first_time = record.first_time;
    if (record.key_size > 0) {
        uint32_t size = record.key_size < KEY_SIZE_MIN ? KEY_SIZE_MIN : record.key_size;
        command->key_size = size > KEY_SIZE_MAX ? KEY_SIZE_MAX : size;
    }
    if (record.value_size > 0) {
        command->value_size = record.value_size;
    }
    if (record.ttl > 0) {
        command->ttl = ttl_on_wire(record.ttl);
    }
    return 1;
}

unsigned workload_next(struct workload *workload, struct command *commands)
{
    if (workload->trace) {
        return next_from_trace(workload, commands);
    }
    const struct options *options = workload->options;
    enum operation operation = distribution_sample(&options->mix, random_next(&workload->random));
    commands[0] = command_for(options, operation, choose_key(workload));
    unsigned count = command_reads(commands) ? options->multiget : 1;
    for (unsigned i = 1; i < count; i++) {
        commands[i] = command_for(options, operation, choose_key(workload));
        commands[i - 1].last = commands[i].first = false;
    }
    return count;
}

unsigned workload_next_prefill(struct workload *workload, struct command *commands)
{
    const struct options *options = workload->options;
    uint64_t position = workload->next_to_prefill;
    bool counter = position >= options->keys;
    if (counter &&
        (position >= 2 * options->keys || !distribution_includes(&options->mix, OP_INCR))) {
        return 0;
    }
    workload->next_to_prefill += options->threads;
    commands[0] = command_for(options, OP_SET, options->first_key + position % options->keys);
    commands[0].counter = counter;
    return 1;
}
