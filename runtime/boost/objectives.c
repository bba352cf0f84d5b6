/* What XGBoost's objectives mean once a model is trained. */
#include "runtime/boost/objectives.h"

#include <string.h>

static const forest_objective objectives[] = {
    [NEAP_REGRESSION] = {"reg:squarederror", LINK_NONE, "regression"},
    [NEAP_BINARY] = {"binary:logistic", LINK_SIGMOID, "binary"},
    [NEAP_MULTICLASS] = {"multi:softprob", LINK_SOFTMAX, "multiclass"},
    [NEAP_OWN_LOSS] = {"reg:squarederror", LINK_NONE, "custom"},
    {"reg:linear", LINK_NONE, NULL},
    {"reg:squaredlogerror", LINK_NONE, NULL},
    {"reg:absoluteerror", LINK_NONE, NULL},
    {"reg:pseudohubererror", LINK_NONE, NULL},
    {"reg:quantileerror", LINK_NONE, NULL},
    {"reg:logistic", LINK_SIGMOID, NULL},
    {"reg:gamma", LINK_EXP, NULL},
    {"reg:tweedie", LINK_EXP, NULL},
    {"count:poisson", LINK_EXP, NULL},
    {"survival:cox", LINK_EXP, NULL},
    {"survival:aft", LINK_EXP, NULL},
    {"binary:logitraw", LINK_NONE, NULL},
    {"binary:hinge", LINK_STEP, NULL},
    {"multi:softmax", LINK_SOFTMAX, NULL},
    {"rank:pairwise", LINK_NONE, NULL},
    {"rank:ndcg", LINK_NONE, NULL},
    {"rank:map", LINK_NONE, NULL},
};

const forest_objective *own_objective(neap_objective objective) {
    return &objectives[objective];
}

const forest_objective *find_objective(const char *name) {
    for (size_t i = 0; i < sizeof objectives / sizeof *objectives; i++)
        if (strcmp(objectives[i].file_name, name) == 0)
            return &objectives[i];
    return NULL;
}
