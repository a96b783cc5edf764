#!/usr/bin/env bash
# Rewrites the constraints after a change to the dependencies. Arguments go to uv, as --upgrade.
set -euo pipefail
cd "$(dirname "$0")/.."

compile() {
  "${UV:-.venv/bin/uv}" pip compile pyproject.toml --quiet --universal --python-version 3.11 \
    --no-header --no-annotate --extra demo --extra corpus "$@"
}

compile --extra tpu --extra test --extra lint --extra browser --extra peers --no-emit-package torch \
  --output-file constraints.txt "$@"
# PyTorch's accelerator libraries follow whichever build of it is installed.
sed -i.old -E '/^(nvidia-|cuda-|triton)/d' constraints.txt && rm constraints.txt.old
# Apart, because JAX's CUDA plugin can lag behind JAX, and would hold every other machine back.
compile --extra cuda --output-file constraints-cuda.txt "$@"
