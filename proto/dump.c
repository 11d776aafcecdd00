#include "proto/dump.h"

#include "proto/put.h"

static bool is_unreserved(unsigned char byte)
{
    unsigned char lower = byte | 0x20;
    return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '-' ||
           byte == '.' || byte == '_' || byte == '~';
}

static bool is_readable(unsigned char byte)
{
    return byte > ' ' && byte < 0x7f && byte != '%';
}

static inline char *put_encoded(char *out, struct span key, bool (*stays)(unsigned char))
{
    static const char hex_digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < key.len; i++) {
        unsigned char byte = key.bytes[i];
        if (stays(byte)) {
            *out++ = (char)byte;
        } else {
            out = put_bytes(out, (char[]){'%', hex_digits[byte >> 4], hex_digits[byte & 15]}, 3);
        }
    }
    return out;
}

static bool is_one_word(struct span key)
{
    for (size_t i = 0; i < key.len; i++) {
        unsigned char byte = key.bytes[i];
        if (byte <= ' ' || byte == 0x7f) {
            return false;
        }
    }
    return true;
}

char *dump_uri_key(char *out, struct span key)
{
    return put_encoded(out, key, is_unreserved);
}

char *dump_readable_key(char *out, struct span key)
{
    return put_encoded(out, key, is_readable);
}

char *dump_plain_key(char *out, struct span key)
{
    return is_one_word(key) ? put_bytes(out, key.bytes, key.len) : dump_readable_key(out, key);
}

char *dump_cachedump_line(char *out, const struct dump_item *item)
{
    out = dump_plain_key(put_text(out, "ITEM "), item->key);
    out = put_decimal(put_text(out, " ["), item->value_len);
    out = put_decimal(put_text(out, " b; "), item->expiry);
    return put_text(out, " s]\r\n");
}

char *dump_metadump_line(char *out, const struct dump_item *item)
{
    out = put_text(dump_uri_key(put_text(out, "key="), item->key), " exp=");
    out = item->expiry == 0 ? put_text(out, "-1") : put_decimal(out, item->expiry);
    out = put_decimal(put_text(out, " la="), item->last_access);
    out = put_decimal(put_text(out, " cas="), item->cas);
    out = put_text(out, item->fetched ? " fetch=yes" : " fetch=no");
    out = put_decimal(put_text(out, " cls="), item->class_id);
    out = put_decimal(put_text(out, " size="), item->nominal_size);
    out = put_decimal(put_text(out, " flags="), item->client_flags);
    return put_text(out, " \n"); /* the space and the bare LF are memcached's */
}

char *dump_mgdump_line(char *out, const struct dump_item *item)
{
    struct span key = item->key;
    out = put_text(out, "mg ");
    if (is_one_word(key)) {
        return put_text(put_bytes(out, key.bytes, key.len), "\r\n");
    }
    return put_text(put_base64(out, key.bytes, key.len), " b\r\n");
}
