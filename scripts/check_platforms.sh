#!/usr/bin/env bash
# Checks that the pinned dependencies have wheels on each platform. Then installs what Windows gets,
# which is no TensorFlow, and runs embed, mine, filter and align with that.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
uv=${UV:-$root/.venv/bin/uv}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export NO_GCE_CHECK=true TPU_SKIP_MDS_QUERY=1 MACOSX_DEPLOYMENT_TARGET=14.0
unset PYTHONPATH
cd "$scratch"

# Arguments: a platform, a version of Python, and the packages that may be built from source there.
resolve() {
  local from_source=(--no-binary promise)
  for package in "${@:3}"; do from_source+=(--no-binary "$package"); done
  "$uv" pip compile "$root/pyproject.toml" --quiet --no-header --no-annotate --extra documents \
    --constraint "$root/constraints.txt" --python-platform "$1" --python-version "$2" \
    --only-binary :all: "${from_source[@]}" >"$1-$2.txt"
  echo "Resolved $1 with Python $2"
}

for version in 3.11 3.12; do
  resolve x86_64-manylinux_2_28 $version
  resolve aarch64-manylinux_2_28 $version pycld2
  resolve aarch64-apple-darwin $version
  resolve x86_64-pc-windows-msvc $version
done

python=$root/.venv/bin/python
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
"$uv" venv --quiet --python "$python" venv
"$uv" pip install --quiet --python venv/bin/python --no-deps "$root" \
  --requirement <(grep -v -i -E '^(pywin32|colorama)' "x86_64-pc-windows-msvc-$version.txt")
if venv/bin/python -c 'import tensorflow' 2>/dev/null; then
  echo "TensorFlow is installed on Windows" >&2
  exit 1
fi

printf '%s\n' "The cat sleeps on the sofa." "The train is an hour late." >text.en
printf '%s\n' "Die Katze schläft auf dem Sofa." "Der Zug hat eine Stunde Verspätung." >text.de
venv/bin/labse-jax embed text.en --output vectors.npy
venv/bin/labse-jax mine en=text.en de=text.de --output mined.tsv
venv/bin/labse-jax filter en-de=text.en,text.de --output filtered.tsv
venv/bin/labse-jax align en=text.en de=text.de --output aligned.tsv
for output in mined.tsv filtered.tsv aligned.tsv; do
  grep --quiet "The train is an hour late.	Der Zug" $output
done
echo "Ran without TensorFlow"
