#!/usr/bin/env bash
# Runs the demo outside the checkout, installed from a built wheel and from a git URL.
# It checks the last commit. Arguments go to `labse-jax train`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
uv=${UV:-$root/.venv/bin/uv}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export NO_GCE_CHECK=true TPU_SKIP_MDS_QUERY=1
unset PYTHONPATH
cd "$scratch"

git clone --quiet "$root" clone
"$uv" build --quiet clone --out-dir dist
rm -rf clone
wheel=$(echo dist/*.whl)

check() {
  "$uv" venv --quiet --python "${PYTHON:-python3}" "$1"
  "$uv" pip install --quiet --python "$1/bin/python" "labse-jax[demo] @ $2"
  "$1/bin/labse-jax" train --gin_file demo.gin --workdir "$1-run" "${@:3}"
  echo "Open the file" >lines.txt
  "$1/bin/labse-jax" embed lines.txt --model "$1-run/model" --output "$1.npy"
}

check wheel "file://$scratch/$wheel" "$@"
check git "git+file://$root" "$@"
