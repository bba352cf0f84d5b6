/* What XGBoost's objectives mean once a model is trained. */
#include "runtime/boost/objectives.h"

#include <string.h>

static const forest_objective objectives[] = {
    [NEAP_REGRESSION] = {"reg:squarederror", LINK_NONE, "regression"},
    [NEAP_BINARY] = {"binary:logistic", LINK_SIGMOID, "binary"},
    [NEAP_MULTICLASS] = {"multi:softprob", LINK_SOFTMAX, "multiclass"},
    [NEAP_OWN_LOSS] = {"reg:squarederror", LINK_NONE, "custom"},
    {"reg:linear", LINK_NONE},
    {"reg:squaredlogerror", LINK_NONE},
    {"reg:absoluteerror", LINK_NONE},
    {"reg:pseudohubererror", LINK_NONE},
    {"reg:quantileerror", LINK_NONE},
    {"reg:logistic", LINK_SIGMOID},
    {"reg:gamma", LINK_EXP},
    {"reg:tweedie", LINK_EXP},
    {"count:poisson", LINK_EXP},
    {"survival:cox", LINK_EXP},
    {"survival:aft", LINK_EXP},
    {"binary:logitraw", LINK_NONE},
    {"binary:hinge", LINK_STEP},
    {"multi:softmax", LINK_SOFTMAX},
    {"rank:pairwise", LINK_NONE},
    {"rank:ndcg", LINK_NONE},
    {"rank:map", LINK_NONE},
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
