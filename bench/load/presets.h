/* Workloads shaped like some of Twitter's production cache clusters. */
#pragma once

struct preset {
    const char *name, *summary;
    /* Each as the option of that name takes it. */
    const char *key_size, *value_size, *mix, *ttl, *popularity;
};

/* Ends with a row whose name is nullptr. */
extern const struct preset presets[];
