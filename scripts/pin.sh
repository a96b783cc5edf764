#!/usr/bin/env bash
# Rewrites constraints.txt after a change to the dependencies. Arguments go to uv, as --upgrade.
set -euo pipefail
cd "$(dirname "$0")/.."
"${UV:-.venv/bin/uv}" pip compile pyproject.toml --quiet --universal --python-version 3.11 \
  --extra demo --extra corpus --extra tpu --extra test --extra lint --extra peers --no-header --no-annotate \
  --no-emit-package torch --output-file constraints.txt "$@"
# PyTorch's accelerator libraries follow whichever build of it is installed.
sed -i.old -E '/^(nvidia-|cuda-|triton)/d' constraints.txt && rm constraints.txt.old
