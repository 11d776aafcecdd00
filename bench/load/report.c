#include "bench/load/report.h"

#include <math.h>
#include <stdio.h>

enum {
    /* Decimal places. Figures with FRACTION are shown in the table as percentages. */
    WHOLE = 0,
    TENTHS = 1,
    THOUSANDTHS = 3,
    FRACTION = 6,
};

struct figure {
    const char *name, *label;
    double value; /* not finite if it would divide by zero */
    int decimals;
    bool hidden; /* left out of the table, where it would only be noise */
};

static void print_json(const struct figure *figures, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        printf("%c\n  \"%s\": ", i == 0 ? '{' : ',', figures[i].name);
        if (isfinite(figures[i].value)) {
            printf("%.*f", figures[i].decimals, figures[i].value);
        } else {
            printf("null");
        }
    }
    puts("\n}");
}

static void print_table(const struct figure *figures, size_t count)
{
    for (const struct figure *figure = figures; figure < figures + count; figure++) {
        if (figure->hidden || !isfinite(figure->value)) {
            continue;
        }
        if (figure->decimals == FRACTION) {
            printf("%-34s%13.2f%%\n", figure->label, 100 * figure->value);
        } else {
            printf("%-34s%14.*f\n", figure->label, figure->decimals, figure->value);
        }
    }
}

static double microseconds(const struct histogram *latency, double percent)
{
    return latency->count > 0 ? (double)histogram_percentile(latency, percent) / 1e3 : NAN;
}

void report_print(const struct options *options, const struct tally *tally,
                  const struct usage *usage)
{
    double n[COUNT_KINDS];
    for (int i = 0; i < COUNT_KINDS; i++) {
        n[i] = (double)tally->counts[i];
    }
    const struct histogram *latency = &tally->latency;
    double seconds = usage->wall / 1e9;
    double keys = n[COUNT_KEYS], reads = n[COUNT_HITS] + n[COUNT_MISSES];
    double first_time = n[COUNT_FIRST_TIME_MISSES];
    double server_cpu = options->server_pid ? usage->server_cpu : NAN;

    const struct figure figures[] = {
        {"seconds", "Seconds", seconds, THOUSANDTHS, false},
        {"requests", "Requests", n[COUNT_REQUESTS], WHOLE, false},
        {"requests_per_second", "Requests per second", n[COUNT_REQUESTS] / seconds, WHOLE, false},
        {"keys", "Keys", keys, WHOLE, options->multiget == 1},
        {"keys_per_second", "Keys per second", keys / seconds, WHOLE, options->multiget == 1},
        {"bytes_sent", "Bytes sent", n[COUNT_BYTES_SENT], WHOLE, false},
        {"bytes_received", "Bytes received", n[COUNT_BYTES_RECEIVED], WHOLE, false},
        {"hits", "Hits", n[COUNT_HITS], WHOLE, reads == 0},
        {"misses", "Misses", n[COUNT_MISSES], WHOLE, reads == 0},
        {"hit_ratio", "Hit ratio", n[COUNT_HITS] / reads, FRACTION, false},
        {"first_time_misses", "Misses of first-time requests", first_time, WHOLE, !options->trace},
        {"repeat_miss_ratio", "Miss ratio of the other requests",
         (n[COUNT_MISSES] - first_time) / (reads - first_time), FRACTION, !options->trace},
        {"not_applied", "Writes that did not apply", n[COUNT_NOT_APPLIED], WHOLE,
         n[COUNT_NOT_APPLIED] == 0},
        {"server_errors", "Server errors", n[COUNT_SERVER_ERRORS], WHOLE, false},
        {"wrong_values", "Wrong values", options->no_verify ? NAN : n[COUNT_WRONG_VALUES], WHOLE,
         false},
        {"stale_values", "Stale values", options->check_stale ? n[COUNT_STALE_VALUES] : NAN, WHOLE,
         false},
        {"lost", "Requests lost", n[COUNT_LOST], WHOLE, !options->udp},
        {"unsent", "Requests due but never sent", n[COUNT_UNSENT], WHOLE, options->rate == 0},
        {"mean_us", "Latency, mean (us)", (double)latency->sum / (double)latency->count / 1e3,
         TENTHS, false},
        {"p50_us", "Latency, median (us)", microseconds(latency, 50), TENTHS, false},
        {"p90_us", "Latency, p90 (us)", microseconds(latency, 90), TENTHS, false},
        {"p99_us", "Latency, p99 (us)", microseconds(latency, 99), TENTHS, false},
        {"p999_us", "Latency, p99.9 (us)", microseconds(latency, 99.9), TENTHS, false},
        {"max_us", "Latency, highest (us)", microseconds(latency, 100), TENTHS, false},
        {"send_delay_p99_us", "Wait before sending, p99 (us)", microseconds(&tally->send_delay, 99),
         TENTHS, false},
        {"server_ns_per_key", "Server CPU per key (ns)", server_cpu / keys, TENTHS, false},
        {"client_ns_per_key", "Client CPU per key (ns)", usage->client_cpu / keys, TENTHS, false},
        {"machine_ns_per_key", "Machine CPU per key (ns)", usage->machine_cpu / keys, TENTHS,
         !options->server_pid},
    };
    (options->json ? print_json : print_table)(figures, sizeof figures / sizeof *figures);
}
