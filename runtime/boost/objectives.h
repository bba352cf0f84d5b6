/* What XGBoost's objectives mean once a model is trained. */
#ifndef NEAP_BOOST_OBJECTIVES_H
#define NEAP_BOOST_OBJECTIVES_H

#include "kernels/attrs.h"

typedef struct forest_objective {
    const char *file_name;
    forest_link link; /* the base score is a prediction if this is a sigmoid or exp, and otherwise a score */
    const char *own_name; /* NULL unless neap trains it */
} forest_objective;

const forest_objective *own_objective(neap_objective objective);
/* By its name in a file. NULL if there is none. */
const forest_objective *find_objective(const char *name);

#endif
