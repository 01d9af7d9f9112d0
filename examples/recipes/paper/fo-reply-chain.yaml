# Fine-tuning, and testing, on only the chain of replies that leads to the response.
extends: fo.yaml
published_as: FO + Reply-Chain
reply_chain_only: true
