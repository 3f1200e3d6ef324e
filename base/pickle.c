/* A pickle is a program for a stack machine; Python's pickletools describes its opcodes. */
#include "base/pickle.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define PROTOCOL '\x80'
#define MAX_MEMORY_BYTES 0x1p31
#define VALUE_BYTES 100

typedef struct {
    cJSON *json; /* NULL for a mark */
    uint32_t depth;
} item;

typedef struct {
    const uint8_t *at, *end;
    GArray *stack;    /* item */
    GHashTable *memo; /* texts by their number; NULL for other values */
    double memory_bytes;
} machine;

bool np_is_pickle(const char *bytes, size_t length)
{
    return length > 0 && *bytes == PROTOCOL;
}

static void clear_item(void *cleared)
{
    cJSON_Delete(((item *)cleared)->json);
}

static item *item_at(const machine *m, guint index)
{
    return &g_array_index(m->stack, item, index);
}

static bool push(machine *m, cJSON *json)
{
    m->memory_bytes += VALUE_BYTES + (double)strlen(cJSON_GetStringValue(json) ?: "");
    g_array_append_val(m->stack, ((item){json}));
    return m->memory_bytes <= MAX_MEMORY_BYTES;
}

/* Little-endian. */
static bool take(machine *m, uint64_t width, uint64_t *value)
{
    if (width > sizeof *value || width > (uint64_t)(m->end - m->at))
        return false;
    *value = 0;
    for (uint64_t i = 0; i < width; i++)
        *value |= (uint64_t)*m->at++ << 8 * i;
    return true;
}

static bool push_integer(machine *m, uint64_t width, bool has_sign)
{
    uint64_t bits = 0;
    if (!take(m, width, &bits))
        return false;
    bool negative = has_sign && width > 0 && m->at[-1] >= 0x80;
    return push(m, cJSON_CreateNumber((double)bits - (negative ? ldexp(1, 8 * (int)width) : 0)));
}

static bool push_float(machine *m)
{
    union {
        uint64_t bits;
        double number;
    } value;
    if (!take(m, sizeof value, &value.bits))
        return false;
    value.bits = GUINT64_SWAP_LE_BE(value.bits);
    return push(m, isfinite(value.number) ? cJSON_CreateNumber(value.number) : cJSON_CreateNull());
}

static bool push_text(machine *m, uint64_t width)
{
    uint64_t length = 0;
    if (!take(m, width, &length) || length > (uint64_t)(m->end - m->at))
        return false;
    g_autofree char *text = g_utf8_make_valid((const char *)m->at, (gssize)length);
    m->at += length;
    return push(m, cJSON_CreateString(text));
}

static bool remember(machine *m, uint64_t number)
{
    if (m->stack->len == 0)
        return false;
    char *text = g_strdup(cJSON_GetStringValue(item_at(m, m->stack->len - 1)->json));
    m->memory_bytes += VALUE_BYTES + (double)strlen(text ?: "");
    g_hash_table_insert(m->memo, GUINT_TO_POINTER(number), text);
    return m->memory_bytes <= MAX_MEMORY_BYTES;
}

static bool recall(machine *m, uint64_t number)
{
    const char *text = g_hash_table_lookup(m->memo, GUINT_TO_POINTER(number));
    return push(m, text != NULL ? cJSON_CreateString(text) : cJSON_CreateNull());
}

/* Moves the top `count` items into a container: as keys and values, if that is an object. */
static bool fill(machine *m, item *container, guint count)
{
    bool keyed = cJSON_IsObject(container->json);
    if (keyed ? count % 2 != 0 : !cJSON_IsArray(container->json))
        return false;
    for (guint i = m->stack->len - count + keyed; i < m->stack->len; i += 1 + keyed) {
        item *value = item_at(m, i);
        container->depth = MAX(container->depth, value->depth + 1);
        if (value->json == NULL || container->depth > NP_JSON_MAX_DEPTH)
            return false;
        if (keyed)
            cJSON_AddItemToObject(container->json, cJSON_GetStringValue(value[-1].json) ?: "",
                                  g_steal_pointer(&value->json));
        else
            cJSON_AddItemToArray(container->json, g_steal_pointer(&value->json));
    }
    g_array_set_size(m->stack, m->stack->len - count);
    return true;
}

/* Takes the last mark off the stack, and counts the items above it. */
static bool take_mark(machine *m, guint *count)
{
    for (*count = 0; *count < m->stack->len; ++*count) {
        if (item_at(m, m->stack->len - 1 - *count)->json != NULL)
            continue;
        g_array_remove_index(m->stack, m->stack->len - 1 - *count);
        return true;
    }
    return false;
}

static bool extend(machine *m, guint count)
{
    return count < m->stack->len && fill(m, item_at(m, m->stack->len - 1 - count), count);
}

static bool push_tuple(machine *m, guint count)
{
    item tuple = {cJSON_CreateArray()};
    bool filled = count <= m->stack->len && fill(m, &tuple, count);
    bool fits = push(m, tuple.json);
    item_at(m, m->stack->len - 1)->depth = tuple.depth;
    return filled && fits;
}

static bool step(machine *m, char opcode)
{
    uint64_t operand = 0;
    guint count = 0;
    switch (opcode) {
    case PROTOCOL:
        return take(m, 1, &operand);
    case '\x95': /* FRAME */
        return take(m, 8, &operand);
    case '(':
        return push(m, NULL);
    case 'N':
        return push(m, cJSON_CreateNull());
    case '\x88':
    case '\x89':
        return push(m, cJSON_CreateBool(opcode == '\x88'));
    case 'K':
        return push_integer(m, 1, false);
    case 'M':
        return push_integer(m, 2, false);
    case 'J':
        return push_integer(m, 4, true);
    case '\x8a': /* LONG1 */
        return take(m, 1, &operand) && push_integer(m, operand, true);
    case 'G':
        return push_float(m);
    case 'X':
    case '\x8c':
        return push_text(m, opcode == 'X' ? 4 : 1);
    case '}':
        return push(m, cJSON_CreateObject());
    case ']':
    case ')':
        return push(m, cJSON_CreateArray());
    case '\x85': /* TUPLE1 to TUPLE3 */
    case '\x86':
    case '\x87':
        return push_tuple(m, opcode - '\x84');
    case 't':
        return take_mark(m, &count) && push_tuple(m, count);
    case 'a':
    case 's':
        return extend(m, opcode == 'a' ? 1 : 2);
    case 'e':
    case 'u':
        return take_mark(m, &count) && extend(m, count);
    case 'q':
    case 'r':
        return take(m, opcode == 'q' ? 1 : 4, &operand) && remember(m, operand);
    case '\x94': /* MEMOIZE */
        return remember(m, g_hash_table_size(m->memo));
    case 'h':
    case 'j':
        return take(m, opcode == 'h' ? 1 : 4, &operand) && recall(m, operand);
    default:
        return false;
    }
}

np_status np_pickle_parse(const char *bytes, size_t length, cJSON **out, np_error *err)
{
    g_autoptr(GArray) stack = g_array_new(false, false, sizeof(item));
    g_autoptr(GHashTable) memo = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_array_set_clear_func(stack, clear_item);
    machine m = {(const uint8_t *)bytes, (const uint8_t *)bytes + length, stack, memo};
    bool sound = true;
    while (sound && m.at < m.end && *m.at != '.')
        sound = step(&m, (char)*m.at++);
    if (m.memory_bytes > MAX_MEMORY_BYTES)
        return np_error_set(err, NP_ETOOBIG, "the pickle holds more than the limit of 2 GiB");
    if (!sound || m.at == m.end || stack->len != 1 || item_at(&m, 0)->json == NULL)
        return np_error_set(err, NP_EINVAL, "byte %td: not a whole pickle of plain data",
                            (const char *)m.at - bytes);
    *out = g_steal_pointer(&item_at(&m, 0)->json);
    return NP_OK;
}
