# Plain BART: fine-tuning with no message marked as the addressee.
extends: fo.yaml
published_as: BART
mark_addressee: false
