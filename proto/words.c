#include "proto/words.h"

#include <openssl/evp.h>

size_t word_from_base64(struct span word, char *bytes)
{
    /* OpenSSL would read padding in mid-word as zeros. */
    if (word.len == 0 || word.len % 4 != 0 || memchr(word.bytes, '=', word.len - 2)) {
        return 0;
    }
    int len =
        EVP_DecodeBlock((unsigned char *)bytes, (const unsigned char *)word.bytes, (int)word.len);
    /* It counts padding as bytes. */
    const char *end = word.bytes + word.len;
    len -= (end[-1] == '=') + (end[-2] == '=');
    return len > 0 ? len : 0;
}
