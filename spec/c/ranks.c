/* A message stays in the sender's buffer until it is received, so an order that could deadlock does. */
#include "spec/c/ranks.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct offer {
    const void *data;
    size_t bytes; /* 0 once it has been taken */
    int to;
} offer;

typedef struct network {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    offer offers[MOST_TEST_RANKS + 1]; /* by sender */
    void (*work)(test_rank *self);
} network;

static const char *exchange(void *user, int to, const void *sent, size_t sent_bytes, int from, void *received,
                            size_t received_bytes) {
    test_rank *self = user;
    if (self->is_cut_off)
        return "the cable is out";
    network *net = self->network;
    offer *own = &net->offers[self->rank], *other = &net->offers[from];
    CHECK(sent_bytes <= NEAP_MAX_MESSAGE && sent_bytes + received_bytes > 0);
    self->messages_sent += sent_bytes > 0;
    self->bytes_sent += (int64_t)sent_bytes;
    pthread_mutex_lock(&net->lock);
    *own = (offer){sent, sent_bytes, to};
    pthread_cond_broadcast(&net->changed);
    if (received_bytes > 0) {
        while (other->bytes == 0 || other->to != self->rank)
            pthread_cond_wait(&net->changed, &net->lock);
        if (!CHECK(other->bytes == received_bytes))
            abort();
        memcpy(received, other->data, received_bytes);
        other->bytes = 0;
        pthread_cond_broadcast(&net->changed);
    }
    while (own->bytes > 0)
        pthread_cond_wait(&net->changed, &net->lock);
    pthread_mutex_unlock(&net->lock);
    return nullptr;
}

static void *rank_main(void *rank) {
    test_rank *self = rank;
    self->network->work(self);
    neap_team_free(self->team);
    CHECK(neap_live_bytes(self->context) == 0);
    neap_context_free(self->context);
    return nullptr;
}

void run_ranks(int size, void (*work)(test_rank *self), void *user) {
    network net = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .work = work};
    test_rank ranks[MOST_TEST_RANKS];
    pthread_t threads[MOST_TEST_RANKS];
    for (int i = 0; i < size; i++) {
        ranks[i] = (test_rank){.rank = i + 1, .size = size, .user = user, .network = &net};
        const neap_transport transport = {i + 1, size, size, exchange, &ranks[i]};
        if (!CHECK(!neap_context_new(&ranks[i].context) && !neap_team_new(&transport, &ranks[i].team)))
            abort();
    }
    for (int i = 0; i < size; i++)
        if (!CHECK(pthread_create(&threads[i], nullptr, rank_main, &ranks[i]) == 0))
            abort();
    for (int i = 0; i < size; i++)
        pthread_join(threads[i], nullptr);
}
