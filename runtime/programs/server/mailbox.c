#include "server/mailbox.h"

#include "base/daemon.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

void mailbox_init(struct mailbox *mailbox)
{
    pthread_mutex_init(&mailbox->lock, NULL);
    dio_list_init(&mailbox->letters);
    mailbox->bell = dio_bell_open();
    if (mailbox->bell < 0)
        dio_die(1);
}

void mailbox_destroy(struct mailbox *mailbox)
{
    pile_discard(&mailbox->letters);
    dio_close(&mailbox->bell);
    pthread_mutex_destroy(&mailbox->lock);
}

struct letter *letter_copy(struct letter letter)
{
    const char *text = letter.message.text ? letter.message.text : "";
    size_t text_size = strlen(text) + 1;
    struct letter *copy = dio_must_allocate(sizeof *copy + text_size);
    *copy = letter;
    copy->message.text = memcpy(copy + 1, text, text_size);
    dio_list_init(&copy->in_pile);
    return copy;
}

bool mailbox_post(struct mailbox *mailbox, struct letter letter)
{
    struct letter *copy = letter_copy(letter);
    pthread_mutex_lock(&mailbox->lock);
    bool was_empty = dio_list_empty(&mailbox->letters);
    dio_list_move_to_end(&mailbox->letters, &copy->in_pile);
    pthread_mutex_unlock(&mailbox->lock);
    if (was_empty)
        dio_bell_ring(mailbox->bell);
    return was_empty;
}

void mailbox_collect(struct mailbox *mailbox, struct dio_list *pile)
{
    dio_bell_silence(mailbox->bell);
    pthread_mutex_lock(&mailbox->lock);
    dio_list_move_all(pile, &mailbox->letters);
    pthread_mutex_unlock(&mailbox->lock);
}

void letter_discard(struct letter *letter)
{
    dio_list_remove(&letter->in_pile);
    free(letter);
}

void pile_discard(struct dio_list *pile)
{
    dio_list_each (letter, pile, struct letter, in_pile)
        letter_discard(letter);
}
