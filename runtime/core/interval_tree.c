#include "core/interval_tree.h"

// NOLINTBEGIN(misc-no-recursion): the depth is logarithmic

/* A hash serves as the treap's random number. */
static uint64_t priority_of(const struct dio_interval *interval)
{
    uint64_t hash = interval->serial * 0x9e3779b97f4a7c15U;
    return (hash ^ hash >> 32) * 0xd6e8feb86659fd93U;
}

/* Which child of `parent` leads to the place of `interval`. */
static int side_of(const struct dio_interval *parent, const struct dio_interval *interval)
{
    return interval->start != parent->start ? interval->start > parent->start
                                            : interval->serial > parent->serial;
}

static struct dio_interval *summarized(struct dio_interval *top)
{
    top->subtree_end = top->end;
    top->subtree_serial = top->serial;
    for (int side = 0; side < 2; side++) {
        const struct dio_interval *child = top->children[side];
        top->subtree_end = dio_max(top->subtree_end, child ? child->subtree_end : 0);
        top->subtree_serial = dio_max(top->subtree_serial, child ? child->subtree_serial : 0);
    }
    return top;
}

static struct dio_interval *with(struct dio_interval *top, struct dio_interval *interval)
{
    if (!top)
        return summarized(interval);
    int side = side_of(top, interval);
    struct dio_interval *child = top->children[side] = with(top->children[side], interval);
    if (priority_of(child) <= priority_of(top))
        return summarized(top);
    top->children[side] = child->children[!side];
    child->children[!side] = summarized(top);
    return summarized(child);
}

static struct dio_interval *joined(struct dio_interval *left, struct dio_interval *right)
{
    if (!left || !right)
        return left ? left : right;
    if (priority_of(left) > priority_of(right)) {
        left->children[1] = joined(left->children[1], right);
        return summarized(left);
    }
    right->children[0] = joined(left, right->children[0]);
    return summarized(right);
}

static struct dio_interval *without(struct dio_interval *top, const struct dio_interval *interval)
{
    if (top == interval)
        return joined(top->children[0], top->children[1]);
    int side = side_of(top, interval);
    top->children[side] = without(top->children[side], interval);
    return summarized(top);
}

static uint64_t latest_below(const struct dio_interval *top, uint64_t start, uint64_t end,
                             uint64_t latest)
{
    if (!top || top->subtree_end <= start || top->subtree_serial <= latest)
        return latest;
    if (top->start < end) {
        if (top->end > start)
            latest = dio_max(latest, top->serial);
        latest = latest_below(top->children[1], start, end, latest);
    }
    return latest_below(top->children[0], start, end, latest);
}

// NOLINTEND(misc-no-recursion)

void dio_interval_insert(struct dio_interval_tree *tree, struct dio_interval *interval)
{
    interval->children[0] = interval->children[1] = NULL;
    tree->root = with(tree->root, interval);
}

void dio_interval_remove(struct dio_interval_tree *tree, struct dio_interval *interval)
{
    tree->root = without(tree->root, interval);
}

uint64_t dio_interval_latest(const struct dio_interval_tree *tree, uint64_t start, uint64_t end)
{
    return latest_below(tree->root, start, end, 0);
}
