/* memcached's commands for extstore, as they apply to the flash tier. */
#include <stdio.h>

#include "server/admin/control/control.h"
#include "server/admin/pending_call.h"
#include "server/loop/slice.h"

static struct verdict set(const struct call *call, enum flash_setting setting, uint32_t value)
{
    if (call->admin->commons.flash) {
        flash_set(call->admin->commons.flash, setting, value);
    }
    return accepted("OK");
}

static struct verdict set_number(const struct call *call, enum flash_setting setting)
{
    uint32_t value;
    return call_u32(call, 0, &value) ? set(call, setting, value) : refused("ERROR");
}

static struct verdict set_item_size(const struct call *call)
{
    return set_number(call, FLASH_ITEM_SIZE);
}

static struct verdict set_item_age(const struct call *call)
{
    return set_number(call, FLASH_ITEM_AGE);
}

static struct verdict set_recache_rate(const struct call *call)
{
    return set_number(call, FLASH_RECACHE_RATE);
}

static struct verdict set_compact_under(const struct call *call)
{
    return set_number(call, FLASH_COMPACT_UNDER);
}

static struct verdict set_drop_unread(const struct call *call)
{
    return set_number(call, FLASH_DROP_UNREAD);
}

static struct verdict set_max_frag(const struct call *call)
{
    double share;
    return call_ratio(call, 0, &share) && share >= 0 && share <= 1
               ? set(call, FLASH_MAX_FRAG, flash_percent(share))
               : refused("ERROR");
}

static struct verdict ignore_number(const struct call *call)
{
    uint32_t value;
    return accepted_if(call_u32(call, 0, &value), "ERROR");
}

/* ---- stats extstore ---- */

struct page_list {
    struct pending_call call;
    uint32_t next;
};

static enum pending_state list_pages(struct pending *pending, struct session *session)
{
    struct page_list *list = container_of(pending, struct page_list, call.pending);
    struct flash *flash = session->worker->reader.flash;
    for (uint64_t slice = slice_begin(); slice_lasts(slice) && !output_is_full(session->replies);
         list->next++) {
        struct flash_page_stats page;
        if (!flash || !flash_page_stats(flash, list->next, &page)) {
            session_answer(session, &list->call.request, OUTCOME_OK);
            return PENDING_DONE;
        }
        const struct {
            const char *name;
            uint64_t value;
        } rows[] = {
            {"version", page.serial}, {"bytes", page.bytes}, {"bucket", 0}, {"free_bucket", 0}};
        for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
            char name[32];
            snprintf(name, sizeof name, "%u:%s", list->next, rows[row].name);
            answer_number(session, &list->call.request, name, rows[row].value);
        }
    }
    return PENDING_MORE;
}

static struct verdict show_pages(const struct call *call)
{
    static const struct pending_type type = {.reply = list_pages, .destroy = pending_call_free};
    return pending_call_start(call, &type, sizeof(struct page_list)) ? ANSWERED : NO_MEMORY;
}

static const struct call_row commands[] = {
    {"extstore item_size", set_item_size},
    {"extstore item_age", set_item_age},
    {"extstore recache_rate", set_recache_rate},
    {"extstore compact_under", set_compact_under},
    {"extstore drop_unread", set_drop_unread},
    {"extstore max_frag", set_max_frag},
    {"extstore low_ttl", ignore_number},
    {"extstore drop_under", ignore_number},
    {"extstore max_sleep", ignore_number},
    {"extstore free_memchunks", ignore_number},
    {nullptr, nullptr},
};

static const struct call_row reports[] = {{"extstore", show_pages}, {nullptr, nullptr}};

const struct subject extstore_subject = {.commands = commands, .reports = reports};
