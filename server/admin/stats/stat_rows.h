/*
 * Every numeric statistic, for `stats` and /metrics alike. A row gives its name; its kind; its
 * value, as an expression over the sums that figures.c gathers; and its metric, with any labels.
 * Rows of one metric are adjacent. An empty metric means that the row is not exported.
 */
#pragma once

#define COMMAND(command, status) \
    "memcached_commands_total{command=\"" #command "\",status=\"" #status "\"}"
#define SLAB_COMMAND(command, status) \
    "memcached_slab_commands_total{command=\"" #command "\",status=\"" #status "\"}"
#define COMPRESSION_CPU(work) "ringcache_compression_cpu_microseconds_total{work=\"" #work "\"}"
#define MEMORY(use) "ringcache_memory_bytes{use=\"" #use "\"}"

/* For what memcached counts and that never happens here, such as a move between LRU lists. */
#define NEVER 0

// clang-format off
#define GENERAL_STATS(X) \
    X(pid, GAUGE, getpid(), "") \
    X(uptime, GAUGE, now - clock->started, "memcached_uptime_seconds") \
    X(time, GAUGE, now + clock_wall_step(clock), "memcached_time_seconds") \
    X(pointer_size, GAUGE, 8 * sizeof(void *), "") \
    X(threads, GAUGE, config->threads, "ringcache_threads") \
    \
    X(max_connections, GAUGE, config->max_connections, "memcached_max_connections") \
    X(curr_connections, GAUGE, sums->connections, "memcached_current_connections") \
    X(connection_structures, GAUGE, sums->connections, "") \
    X(total_connections, COUNTER, acceptor->total_connections, "memcached_connections_total") \
    X(rejected_connections, COUNTER, acceptor->rejected_connections, "memcached_connections_rejected_total") \
    X(accepting_conns, GAUGE, !acceptor->paused, "memcached_accepting_connections") \
    X(listen_disabled_num, COUNTER, acceptor->listen_disabled_num, "memcached_connections_listener_disabled_total") \
    X(time_in_listen_disabled_us, COUNTER, acceptor->time_in_listen_disabled_us, "") \
    X(conn_yields, COUNTER, sums->streams.conn_yields, "memcached_connections_yielded_total") \
    X(bytes_read, COUNTER, sums->sessions.bytes_read, "memcached_read_bytes_total") \
    X(bytes_written, COUNTER, sums->sessions.bytes_written, "memcached_written_bytes_total") \
    \
    X(cmd_get, COUNTER, all->get_hits + sums->commands.get_misses, "") \
    X(cmd_set, COUNTER, all->cmd_set, "") \
    X(cmd_touch, COUNTER, all->touch_hits + sums->commands.touch_misses, "") \
    X(cmd_meta, COUNTER, sums->commands.cmd_meta, "") \
    X(cmd_flush, COUNTER, sums->commands.cmd_flush, COMMAND(flush, hit)) \
    X(get_hits, COUNTER, all->get_hits, COMMAND(get, hit)) \
    X(get_misses, COUNTER, sums->commands.get_misses, COMMAND(get, miss)) \
    X(delete_misses, COUNTER, sums->commands.delete_misses, COMMAND(delete, miss)) \
    X(delete_hits, COUNTER, all->delete_hits, COMMAND(delete, hit)) \
    X(incr_misses, COUNTER, sums->commands.incr_misses, COMMAND(incr, miss)) \
    X(incr_hits, COUNTER, all->incr_hits, COMMAND(incr, hit)) \
    X(decr_misses, COUNTER, sums->commands.decr_misses, COMMAND(decr, miss)) \
    X(decr_hits, COUNTER, all->decr_hits, COMMAND(decr, hit)) \
    X(cas_misses, COUNTER, sums->commands.cas_misses, COMMAND(cas, miss)) \
    X(cas_hits, COUNTER, all->cas_hits, COMMAND(cas, hit)) \
    X(cas_badval, COUNTER, all->cas_badval, COMMAND(cas, badval)) \
    X(touch_hits, COUNTER, all->touch_hits, COMMAND(touch, hit)) \
    X(touch_misses, COUNTER, sums->commands.touch_misses, COMMAND(touch, miss)) \
    X(plain_sets, METRIC_ONLY, excess(all->cmd_set, all->cas_hits + all->cas_badval + sums->commands.cas_misses), COMMAND(set, hit)) \
    X(get_expired, COUNTER, cache->get_expired, "ringcache_get_expired_total") \
    X(get_flushed, COUNTER, cache->get_flushed, "ringcache_get_flushed_total") \
    X(store_too_large, COUNTER, sums->commands.store_too_large, "memcached_item_too_large_total") \
    X(store_no_memory, COUNTER, sums->commands.store_no_memory, "memcached_item_no_memory_total") \
    X(auth_cmds, COUNTER, sums->sessions.auth_cmds, "ringcache_logins_total") \
    X(auth_errors, COUNTER, sums->sessions.auth_errors, "ringcache_login_failures_total") \
    \
    X(limit_maxbytes, GAUGE, cache->memory.limit, "memcached_limit_bytes") \
    X(bytes, GAUGE, cache->bytes, "memcached_current_bytes") \
    X(nominal_bytes, GAUGE, cache->nominal_bytes, "ringcache_nominal_bytes") \
    X(curr_items, GAUGE, cache->items, "memcached_current_items") \
    X(total_items, COUNTER, cache->total_items, "memcached_items_total") \
    X(hash_bytes, GAUGE, cache->memory.index, "") \
    X(hash_is_expanding, GAUGE, NEVER, "") \
    X(expired_unfetched, COUNTER, cache->events.expired_unfetched, "") \
    X(evicted_unfetched, COUNTER, cache->events.evicted_unfetched, "") \
    X(evicted_active, COUNTER, cache->events.evicted_active, "") \
    X(evictions, COUNTER, cache->events.evicted, "memcached_items_evicted_total") \
    X(reclaimed, COUNTER, cache->events.reclaimed, "memcached_items_reclaimed_total") \
    X(crawler_reclaimed, COUNTER, cache->events.reclaimed, "memcached_lru_crawler_reclaimed_total") \
    X(crawler_items_checked, COUNTER, cache->items_checked, "memcached_lru_crawler_items_checked_total") \
    X(lru_crawler_starts, COUNTER, admin->crawls, "memcached_lru_crawler_starts_total") \
    X(moves_to_cold, COUNTER, NEVER, "memcached_lru_crawler_moves_to_cold_total") \
    X(moves_to_warm, COUNTER, NEVER, "memcached_lru_crawler_moves_to_warm_total") \
    X(moves_within_lru, COUNTER, NEVER, "memcached_lru_crawler_moves_within_lru_total") \
    X(direct_reclaims, COUNTER, NEVER, "memcached_direct_reclaims_total") \
    X(lrutail_reflocked, COUNTER, NEVER, "") \
    X(log_watchers, GAUGE, admin->watchers, "ringcache_watchers") \
    X(log_watcher_sent, COUNTER, admin->watcher_lines_sent, "ringcache_watcher_lines_sent_total") \
    X(log_watcher_skipped, COUNTER, admin->watcher_lines_skipped, "ringcache_watcher_lines_skipped_total") \
    \
    X(memory_used, GAUGE, cache->memory.used, "memcached_malloced_bytes") \
    X(memory_segments, GAUGE, cache->memory.segments, MEMORY(segments)) \
    X(memory_index, GAUGE, cache->memory.index, MEMORY(index)) \
    X(memory_ghost, GAUGE, cache->memory.ghost, MEMORY(ghost)) \
    X(memory_blobs, GAUGE, cache->memory.blobs, MEMORY(blobs)) \
    X(memory_uploads, GAUGE, cache->memory.uploads, MEMORY(uploads)) \
    X(memory_lent, GAUGE, cache->memory.lent, MEMORY(lent)) \
    X(memory_compression, GAUGE, cache->memory.compression, MEMORY(compression)) \
    X(memory_flash, GAUGE, cache->memory.flash, MEMORY(flash)) \
    X(memory_awaiting_epoch, GAUGE, cache->memory.awaiting_epoch, MEMORY(awaiting_epoch)) \
    X(memory_spare, GAUGE, cache->memory.spare, MEMORY(spare)) \
    \
    X(compressed_items, GAUGE, compression->items, "ringcache_compressed_items") \
    X(compressed_bytes, GAUGE, compression->packed_bytes, "ringcache_compressed_bytes") \
    X(compression_saved_bytes, GAUGE, excess(compression->plain_bytes, compression->packed_bytes), "ringcache_compression_saved_bytes") \
    X(compression_ratio_percent, GAUGE, compression->packed_bytes ? 100 * compression->plain_bytes / compression->packed_bytes : 100, "ringcache_compression_ratio_percent") \
    X(compression_dictionaries, GAUGE, compression->dictionaries, "ringcache_compression_dictionaries") \
    X(compression_trainings, COUNTER, compression->trainings, "ringcache_compression_trainings_total") \
    X(compression_decodes, COUNTER, compression->decodes, "ringcache_compression_decodes_total") \
    X(compression_training_us, COUNTER, compression->training_ns / NS_PER_US, COMPRESSION_CPU(training)) \
    X(compression_encoding_us, COUNTER, compression->encoding_ns / NS_PER_US, COMPRESSION_CPU(encoding)) \
    X(compression_decoding_us, COUNTER, compression->decoding_ns / NS_PER_US, COMPRESSION_CPU(decoding)) \
    \
    X(live_bytes, GAUGE, cache->live_bytes, "ringcache_live_bytes") \
    X(buffer_bytes, GAUGE, sums->buffer_bytes, "ringcache_buffer_bytes") \
    X(buffer_limit_bytes, GAUGE, sums->buffer_limit, "ringcache_buffer_limit_bytes") \
    \
    X(partitions, GAUGE, cache->partitions, "ringcache_partitions") \
    X(segment_size, GAUGE, cache->segment_size, "ringcache_segment_size_bytes") \
    X(bytes_appended, COUNTER, cache->bytes_appended, "ringcache_appended_bytes_total") \
    X(bytes_relocated, COUNTER, cache->bytes_relocated, "ringcache_relocated_bytes_total") \
    X(items_relocated, COUNTER, cache->items_relocated, "ringcache_relocated_items_total") \
    X(segments_cleaned, COUNTER, cache->segments_cleaned, "ringcache_segments_cleaned_total") \
    X(ghost_hits, COUNTER, cache->ghost_hits, "ringcache_ghost_hits_total") \
    X(index_rebuilds, COUNTER, cache->index_rebuilds, "ringcache_index_rebuilds_total") \
    X(write_retries, COUNTER, cache->retries, "ringcache_write_retries_total") \
    X(writes_forwarded, COUNTER, sums->sessions.writes_forwarded, "ringcache_writes_forwarded_total") \
    X(connections_delayed, COUNTER, sums->streams.connections_delayed, "ringcache_connections_delayed_total") \
    X(uploads_delayed, COUNTER, sums->sessions.uploads_delayed, "ringcache_uploads_delayed_total") \
    \
    X(sqpoll, GAUGE, config->sqpoll, "ringcache_sqpoll_enabled") \
    X(zero_copy, GAUGE, config->zero_copy, "ringcache_zero_copy_enabled") \
    X(busy_poll_usec, GAUGE, config->busy_poll_usec, "ringcache_busy_poll_microseconds") \
    X(min_wait_usec, GAUGE, config->min_wait_usec, "ringcache_min_wait_microseconds") \
    X(ring_enters, COUNTER, sums->rings.enters, "ringcache_ring_enters_total") \
    X(ring_submissions, COUNTER, sums->rings.submissions, "ringcache_ring_submissions_total") \
    X(ring_completions, COUNTER, sums->rings.completions, "ringcache_ring_completions_total") \
    X(ring_overflows, COUNTER, sums->rings.overflows, "ringcache_ring_overflows_total") \
    X(ring_buffer_shortages, COUNTER, sums->rings.buffer_shortages, "ringcache_ring_buffer_shortages_total") \
    X(ring_busy_poll_hits, COUNTER, sums->rings.busy_poll_hits, "ringcache_ring_busy_poll_hits_total") \
    X(ring_zero_copy_sends, COUNTER, sums->rings.zero_copy_sends, "ringcache_ring_zero_copy_sends_total")

/* Shown only if there is a flash tier, since readers take them as the sign of one. */
#define FLASH_STATS(X) \
    X(get_extstore, COUNTER, sums->reads.started, "ringcache_flash_fetches_total") \
    X(get_aborted_extstore, COUNTER, sums->reads.abandoned, "ringcache_flash_fetches_abandoned_total") \
    X(miss_from_extstore, COUNTER, sums->reads.missed, "ringcache_flash_misses_total") \
    X(get_oom_extstore, COUNTER, sums->reads.lacked_memory, "ringcache_flash_misses_for_memory_total") \
    X(badcrc_from_extstore, COUNTER, flash.counts.reads_damaged, "ringcache_flash_misses_damaged_total") \
    X(timeout_from_extstore, COUNTER, sums->reads.timed_out, "ringcache_flash_misses_late_total") \
    X(recache_from_extstore, COUNTER, flash.counts.recaches, "ringcache_flash_recaches_total") \
    X(extstore_write_errors, COUNTER, flash.counts.write_errors, "ringcache_flash_write_errors_total") \
    X(extstore_down, GAUGE, flash.is_down, "ringcache_flash_down") \
    X(extstore_compact_lost, COUNTER, flash.counts.rescues_lost, "memcached_extstore_compact_lost_total") \
    X(extstore_compact_rescues, COUNTER, flash.counts.rescues, "memcached_extstore_compact_rescued_total") \
    X(extstore_compact_skipped, COUNTER, flash.counts.rescues_skipped, "memcached_extstore_compact_skipped_total") \
    X(extstore_page_allocs, COUNTER, flash.pages_opened, "memcached_extstore_pages_allocated_total") \
    X(extstore_page_evictions, COUNTER, flash.counts.pages_evicted, "memcached_extstore_pages_evicted_total") \
    X(extstore_page_reclaims, COUNTER, flash.pages_reclaimed, "memcached_extstore_pages_reclaimed_total") \
    X(extstore_pages_free, GAUGE, flash.pages_free, "memcached_extstore_pages_free") \
    X(extstore_pages_used, GAUGE, flash.pages_used, "memcached_extstore_pages_used") \
    X(extstore_objects_evicted, COUNTER, flash.counts.items_evicted, "memcached_extstore_objects_evicted_total") \
    X(extstore_objects_read, COUNTER, flash.counts.items_read, "memcached_extstore_objects_read_total") \
    X(extstore_objects_written, COUNTER, flash.counts.items_written, "memcached_extstore_objects_written_total") \
    X(extstore_objects_used, GAUGE, flash.items, "memcached_extstore_objects_used") \
    X(extstore_bytes_evicted, COUNTER, flash.counts.bytes_evicted, "memcached_extstore_bytes_evicted_total") \
    X(extstore_bytes_written, COUNTER, flash.counts.bytes_written, "memcached_extstore_bytes_written_total") \
    X(extstore_bytes_read, COUNTER, flash.counts.bytes_read, "memcached_extstore_bytes_read_total") \
    X(extstore_bytes_used, GAUGE, flash.bytes, "memcached_extstore_bytes_used") \
    X(extstore_bytes_fragmented, GAUGE, flash.bytes_fragmented, "memcached_extstore_bytes_fragmented") \
    X(extstore_limit_maxbytes, GAUGE, flash.limit, "memcached_extstore_bytes_limit") \
    X(extstore_io_queue, GAUGE, excess(sums->reads.started, sums->reads.ended) + flash.writes_under_way, "memcached_extstore_io_queue_depth")

/* For each class. memcached keeps three or four lists in a class; here all items count as cold. */
#define ITEM_STATS(X) \
    X(number, GAUGE, class->items, "memcached_slab_current_items") \
    X(number_hot, GAUGE, NEVER, "memcached_slab_hot_items") \
    X(number_warm, GAUGE, NEVER, "memcached_slab_warm_items") \
    X(number_cold, GAUGE, class->items, "memcached_slab_cold_items") \
    X(number_temp, GAUGE, NEVER, "memcached_slab_temporary_items") \
    X(age_hot, GAUGE, NEVER, "memcached_slab_hot_age_seconds") \
    X(age_warm, GAUGE, NEVER, "memcached_slab_warm_age_seconds") \
    X(age, GAUGE, class->age, "memcached_slab_items_age_seconds") \
    X(mem_requested, GAUGE, class->bytes, "memcached_slab_mem_requested_bytes") \
    X(evicted, COUNTER, class->events.evicted, "memcached_slab_items_evicted_total") \
    X(evicted_nonzero, COUNTER, class->events.evicted_nonzero, "memcached_slab_items_evicted_nonzero_total") \
    X(evicted_time, GAUGE, class->evicted_time, "memcached_slab_items_evicted_time_seconds") \
    X(outofmemory, COUNTER, class->events.outofmemory, "memcached_slab_items_outofmemory_total") \
    X(tailrepairs, COUNTER, NEVER, "memcached_slab_items_tailrepairs_total") \
    X(reclaimed, COUNTER, class->events.reclaimed, "memcached_slab_items_reclaimed_total") \
    X(expired_unfetched, COUNTER, class->events.expired_unfetched, "memcached_slab_items_expired_unfetched_total") \
    X(evicted_unfetched, COUNTER, class->events.evicted_unfetched, "memcached_slab_items_evicted_unfetched_total") \
    X(evicted_active, COUNTER, class->events.evicted_active, "") \
    X(crawler_reclaimed, COUNTER, class->events.reclaimed, "memcached_slab_items_crawler_reclaimed_total") \
    X(moves_to_cold, COUNTER, NEVER, "memcached_slab_items_moves_to_cold") \
    X(moves_to_warm, COUNTER, NEVER, "memcached_slab_items_moves_to_warm") \
    X(moves_within_lru, COUNTER, NEVER, "memcached_slab_items_moves_within_lru") \
    X(direct_reclaims, COUNTER, NEVER, "") \
    X(lrutail_reflocked, COUNTER, NEVER, "") \
    X(hits_to_hot, COUNTER, NEVER, "memcached_slab_lru_hits_total{lru=\"hot\"}") \
    X(hits_to_warm, COUNTER, NEVER, "memcached_slab_lru_hits_total{lru=\"warm\"}") \
    X(hits_to_cold, COUNTER, counts->get_hits, "memcached_slab_lru_hits_total{lru=\"cold\"}") \
    X(hits_to_temp, COUNTER, NEVER, "memcached_slab_lru_hits_total{lru=\"temporary\"}")

/* For each class. The pages are those that memcached would need for its items. */
#define SLAB_STATS(X) \
    X(chunk_size, GAUGE, class->chunk_size, "memcached_slab_chunk_size_bytes") \
    X(chunks_per_page, GAUGE, per_page, "memcached_slab_chunks_per_page") \
    X(total_pages, GAUGE, pages, "memcached_slab_current_pages") \
    X(total_chunks, GAUGE, pages * per_page, "memcached_slab_current_chunks") \
    X(used_chunks, GAUGE, class->items, "memcached_slab_chunks_used") \
    X(free_chunks, GAUGE, pages * per_page - class->items, "memcached_slab_chunks_free") \
    X(free_chunks_end, GAUGE, NEVER, "memcached_slab_chunks_free_end") \
    X(get_hits, COUNTER, counts->get_hits, SLAB_COMMAND(get, hit)) \
    X(cmd_set, COUNTER, counts->cmd_set, "") \
    X(delete_hits, COUNTER, counts->delete_hits, SLAB_COMMAND(delete, hit)) \
    X(incr_hits, COUNTER, counts->incr_hits, SLAB_COMMAND(incr, hit)) \
    X(decr_hits, COUNTER, counts->decr_hits, SLAB_COMMAND(decr, hit)) \
    X(cas_hits, COUNTER, counts->cas_hits, SLAB_COMMAND(cas, hit)) \
    X(cas_badval, COUNTER, counts->cas_badval, SLAB_COMMAND(cas, badval)) \
    X(touch_hits, COUNTER, counts->touch_hits, SLAB_COMMAND(touch, hit)) \
    X(plain_sets, METRIC_ONLY, excess(counts->cmd_set, counts->cas_hits + counts->cas_badval), SLAB_COMMAND(set, hit))
// clang-format on
