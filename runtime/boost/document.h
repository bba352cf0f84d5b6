/* The JSON of a model file. */
#ifndef NEAP_BOOST_DOCUMENT_H
#define NEAP_BOOST_DOCUMENT_H

#include "runtime/io/json.h"
#include "runtime/io/source.h"

#define A_MODEL "an XGBoost JSON model"
#define SAVE_AS_JSON "in Python, save the model with save_model(\"model.json\")"

/* Gives an object, or says what the file is instead. NaN becomes null, and Infinity too large a number for a
 * float. */
neap_status parse_document(const source *from, json_t **out);

#endif
