"""The training loop, with its optimiser, checkpoints and metrics. It knows no model or data set."""

import os

# Otherwise Orbax's path library would load TensorFlow to reach a bucket.
os.environ.setdefault("EPATH_USE_TF", "0")
