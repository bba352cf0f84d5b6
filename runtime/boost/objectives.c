/* What XGBoost's objectives mean once a model is trained. */
#include "runtime/boost/objectives.h"

#include <string.h>

static const forest_objective objectives[] = {
    [NEAP_REGRESSION] = {"reg:squarederror", LINK_NONE, "regression"},
    [NEAP_BINARY] = {"binary:logistic", LINK_SIGMOID, "binary"},
    [NEAP_MULTICLASS] = {"multi:softprob", LINK_SOFTMAX, "multiclass"},
    [NEAP_OWN_LOSS] = {"reg:squarederror", LINK_NONE, "custom"},
    {"reg:linear", LINK_NONE, nullptr},
    {"reg:squaredlogerror", LINK_NONE, nullptr},
    {"reg:absoluteerror", LINK_NONE, nullptr},
    {"reg:pseudohubererror", LINK_NONE, nullptr},
    {"reg:quantileerror", LINK_NONE, nullptr},
    {"reg:logistic", LINK_SIGMOID, nullptr},
    {"reg:gamma", LINK_EXP, nullptr},
    {"reg:tweedie", LINK_EXP, nullptr},
    {"count:poisson", LINK_EXP, nullptr},
    {"survival:cox", LINK_EXP, nullptr},
    {"survival:aft", LINK_EXP, nullptr},
    {"binary:logitraw", LINK_NONE, nullptr},
    {"binary:hinge", LINK_STEP, nullptr},
    {"multi:softmax", LINK_SOFTMAX, nullptr},
    {"rank:pairwise", LINK_NONE, nullptr},
    {"rank:ndcg", LINK_NONE, nullptr},
    {"rank:map", LINK_NONE, nullptr},
};

const forest_objective *own_objective(neap_objective objective) {
    return &objectives[objective];
}

const forest_objective *find_objective(const char *name) {
    for (size_t i = 0; i < sizeof objectives / sizeof *objectives; i++)
        if (strcmp(objectives[i].file_name, name) == 0)
            return &objectives[i];
    return nullptr;
}
