/* AES-256-GCM. What is stored is the nonce, the tag and the ciphertext, in base64. */
#include "ops/cloud/encrypt.h"

#include "ops/context.h"
#include <errno.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <string.h>
#include <unistd.h>

enum { KEY_BYTES = 32, NONCE_BYTES = 12, TAG_BYTES = 16, HEAD_BYTES = NONCE_BYTES + TAG_BYTES };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_CIPHER_CTX, EVP_CIPHER_CTX_free)

static char *key_path(void)
{
    g_autofree char *folder = np_state_folder();
    return g_build_filename(folder, "lease-key", NULL);
}

/* It is linked into place, so that of two first runs both use the one key. */
static np_status make_key(const char *path, np_error *err)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    unsigned char key[KEY_BYTES];
    int fd = g_mkdir_with_parents(folder, 0700) == 0 ? g_mkstemp(draft) : -1;
    bool made = fd >= 0 && RAND_bytes(key, sizeof key) == 1 &&
                write(fd, key, sizeof key) == sizeof key && fsync(fd) == 0 &&
                (link(draft, path) == 0 || errno == EEXIST);
    int cause = errno;
    if (fd >= 0) {
        close(fd);
        unlink(draft);
    }
    if (!made)
        return np_error_set(err, NP_EFAILED,
                            "cannot write %s, the key to a lease's commands: %s; XDG_STATE_HOME "
                            "names another folder",
                            path, g_strerror(cause));
    return NP_OK;
}

/* Works on `length` bytes that follow the head, in place. */
static bool apply_key(bool encrypts, const char *purpose, unsigned char *head, size_t length)
{
    g_autofree char *path = key_path();
    g_autofree char *key = NULL;
    size_t key_length = 0;
    g_autoptr(EVP_CIPHER_CTX) cipher = EVP_CIPHER_CTX_new();
    unsigned char *tag = head + NONCE_BYTES;
    unsigned char *body = head + HEAD_BYTES;
    int written = 0;
    return g_file_get_contents(path, &key, &key_length, NULL) && key_length == KEY_BYTES &&
           EVP_CipherInit(cipher, EVP_aes_256_gcm(), (unsigned char *)key, head, encrypts) &&
           EVP_CipherUpdate(cipher, NULL, &written, (const unsigned char *)purpose,
                            (int)strlen(purpose)) &&
           EVP_CipherUpdate(cipher, body, &written, body, (int)length) &&
           (encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, tag) > 0) &&
           EVP_CipherFinal(cipher, body + length, &written) &&
           (!encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_BYTES, tag) > 0);
}

np_status np_encrypt(const char *text, const char *purpose, char **out, np_error *err)
{
    g_autofree char *path = key_path();
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        NP_TRY(make_key(path, err));
    size_t length = strlen(text);
    g_autofree unsigned char *bytes = g_malloc0(HEAD_BYTES + length + 1);
    memcpy(bytes + HEAD_BYTES, text, length + 1);
    if (RAND_bytes(bytes, NONCE_BYTES) != 1 || !apply_key(true, purpose, bytes, length))
        return np_error_set(err, NP_EFAILED,
                            "%s, the key to a lease's commands, cannot be read or is damaged",
                            path);
    *out = g_base64_encode(bytes, HEAD_BYTES + length);
    return NP_OK;
}

char *np_decrypt(const char *encrypted, const char *purpose)
{
    size_t length = 0;
    g_autofree unsigned char *bytes = g_base64_decode(encrypted, &length);
    if (length < HEAD_BYTES || !apply_key(false, purpose, bytes, length - HEAD_BYTES))
        return NULL;
    return g_strndup((char *)bytes + HEAD_BYTES, length - HEAD_BYTES);
}
