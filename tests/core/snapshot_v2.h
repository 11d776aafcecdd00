/*
 * A snapshot in version 2 of the format, which every later release must still load. It holds a
 * dictionary, the first ten items of client_fill_steadily() packed with it, and one plain item.
 */
#pragma once

static const unsigned char snapshot_v2[] = {
#embed "snapshot_v2.bin"
};
