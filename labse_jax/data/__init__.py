"""The input pipeline: vocabulary learning, tokenised shards, seqio mixtures and batches.

No other package imports TensorFlow. Here only `tasks`, `user_tasks` and `vocabulary` do, so the
other modules work where it is not installed.
"""

import os

# TensorFlow only moves text here, so its messages about devices and kernels are silenced.
# Importing JAX has set this level to 1, unless the user chose one.
if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
