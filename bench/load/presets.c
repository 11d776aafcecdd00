/* Mean sizes, shares and exponents are from github.com/twitter/cache-trace (Yang, Yue and Rashmi,
 * OSDI 2020), CC BY 4.0. Changes: cas counts as set, and the spread of value sizes is ours. */
#include "bench/load/presets.h"

const struct preset presets[] = {
    {"twitter4", "kilobyte values with short lives", "67", "lognormal:2439:1", "get:93,set:7",
     "60s:39,300s:24,1h:13,600s:12,4h:9,1d:3", "zipf:1.1004"},
    {"twitter12", "mostly writes, with little reuse", "44", "lognormal:1030:1", "set:80,get:20",
     "300s:98,299s:2", "zipf:0.3048"},
    {"twitter14", "long keys and many deletes", "96", "lognormal:414:1", "get:65,delete:22,set:13",
     "1d", "zipf:1.2959"},
    {"twitter18", "tiny items, a few of them very hot", "18", "lognormal:37:1",
     "get:96,add:1,gets:1,set:1", "12h", "zipf:2.0994"},
    {"twitter23", "counters", "35", "lognormal:224:1", "set:31,get:36,incr:30,delete:2",
     "120s:93,2700s:5,5s:3", "zipf:0.274"},
    {"twitter29", "mid-sized values, mostly read", "36", "lognormal:799:1", "get:86,set:13",
     "1h:67,2h:33", "zipf:1.2323"},
    {"twitter52", "small items, mostly read", "20", "lognormal:273:1", "get:91,add:4,gets:2,set:2",
     "1d:65,14d:27,12h:7", "zipf:1.2117"},
    {},
};
