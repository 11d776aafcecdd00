#include "core/codec/training.h"

#include <stdlib.h>
#include <string.h>

#define ZDICT_STATIC_LINKING_ONLY
#include <zdict.h>

#include "core/base/arithmetic.h"
#include "core/codec/encoder.h"

enum {
    SAMPLE_BYTES_PER_BYTE = 8, /* of dictionary: twice as many gain 1% */
    SAMPLE_MAX = 4096,
    SAMPLES_MAX = 4096,
    SAMPLES_MIN = 16,
    HELD_BACK = 8,    /* one in this many judges the result, and so is not trained on */
    GAIN_PERCENT = 7, /* over the rival; less may be chance */
    /* What the library allocates meanwhile, measured and rounded up. */
    LIBRARY_SIZE = 656 * 1024,
    LIBRARY_BYTES_PER_BYTE = 5,
};

struct training {
    size_t dictionary_len;
    size_t used;
    unsigned count;
    size_t lens[SAMPLES_MAX];
    char bytes[]; /* the samples, and then room for the dictionary */
};

static size_t capacity(size_t dictionary_len)
{
    return SAMPLE_BYTES_PER_BYTE * dictionary_len;
}

static size_t own_size(size_t dictionary_len)
{
    return sizeof(struct training) + capacity(dictionary_len) + dictionary_len;
}

size_t training_size(size_t dictionary_len)
{
    return own_size(dictionary_len) +
           larger(LIBRARY_SIZE + LIBRARY_BYTES_PER_BYTE * dictionary_len,
                  encoder_size() + dictionary_size(dictionary_len, true));
}

struct training *training_create(size_t dictionary_len)
{
    struct training *training = malloc(own_size(dictionary_len));
    if (training) {
        training->dictionary_len = dictionary_len;
        training->used = training->count = 0;
    }
    return training;
}

void training_destroy(struct training *training)
{
    free(training);
}

bool training_add(struct training *training, struct item_part value)
{
    size_t len = smaller(value.len, SAMPLE_MAX);
    if (training->count == SAMPLES_MAX ||
        training->used + len > capacity(training->dictionary_len)) {
        return false;
    }
    memcpy(training->bytes + training->used, value.bytes, len);
    training->used += len;
    training->lens[training->count++] = len;
    return true;
}

/* What the samples from `first` on come to with a dictionary, which may be nullptr. */
static size_t packed_size(const struct training *training, unsigned first, struct encoder *encoder,
                          const struct dictionary *dictionary)
{
    size_t total = 0;
    const char *end = training->bytes + training->used;
    for (unsigned i = training->count; i-- > first; end -= training->lens[i]) {
        struct item_part value = {end - training->lens[i], training->lens[i]};
        char packed[SAMPLE_MAX];
        uint32_t len = dictionary ? encoder_pack(encoder, dictionary, value, packed) : 0;
        total += len ? len : value.len;
    }
    return total;
}

struct dictionary *training_run(struct training *training, const struct dictionary *rival)
{
    if (training->count < SAMPLES_MIN) {
        return nullptr;
    }
    const ZDICT_fastCover_params_t parameters = {
        .k = 2000, .d = 8, .f = 15, .splitPoint = 1, .zParams.compressionLevel = 1};
    unsigned trained_on = training->count - training->count / HELD_BACK;
    char *bytes = training->bytes + capacity(training->dictionary_len);
    size_t len = ZDICT_trainFromBuffer_fastCover(bytes, training->dictionary_len, training->bytes,
                                                 training->lens, trained_on, parameters);
    struct dictionary *made =
        ZDICT_isError(len) ? nullptr : dictionary_create((struct item_part){bytes, len}, true);
    struct encoder *encoder = made ? encoder_create() : nullptr;
    bool is_better =
        encoder && 100 * packed_size(training, trained_on, encoder, made) <=
                       (100 - GAIN_PERCENT) * packed_size(training, trained_on, encoder, rival);
    encoder_destroy(encoder);
    if (!is_better) {
        dictionary_destroy(made);
    }
    return is_better ? made : nullptr;
}
