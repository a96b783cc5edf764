#!/usr/bin/env bash
# Runs labse-jax from this checkout, after setting up .venv if it is missing or out of date.
#   launch/local.sh test [PYTEST ARGS...]
#   launch/local.sh ARGS...
# PYTHON chooses the interpreter that a new .venv is made from.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

find_python() {
  # 3.12 gets a faster JAX than 3.11. 3.13 comes last, as it must compile one dependency.
  local candidates=() version
  for version in 3.12 3.11 3.13; do
    candidates+=("python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version"*/bin/python)
  done
  candidates+=(python3)
  if [ -n "${PYTHON:-}" ]; then candidates=("$PYTHON"); fi
  # Each is run, because a name on the PATH can be a shim that fails.
  for candidate in "${candidates[@]}"; do
    if "$candidate" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "labse-jax needs Python 3.11 to 3.13; install one, or set PYTHON to its path" >&2
  return 1
}

install() {
  (cd "$root" && "$venv/bin/python" -m uv pip install --quiet --python "$venv/bin/python" \
    --constraint constraints.txt "$@" >&2)
}

wanted="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
if [ "$(cat "$venv/installed" 2>/dev/null)" != "$wanted" ]; then
  echo "Setting up $venv" >&2
  if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    python=$(find_python)
    "$python" -m venv "$venv"
  fi
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check uv >&2
  install --editable '.[demo,test]'
  rm -rf "$venv/tpu_compiler"
  echo "$wanted" >"$venv/installed"
fi

# The compiler is kept apart: where JAX can see it, every command looks for a chip and complains.
if [ "${1:-}" = plan ] && [[ " $* " != *" --help "* && " $* " != *" -h "* ]] &&
  [ "$(uname -sm)" = "Linux x86_64" ]; then
  if [ ! -d "$venv/tpu_compiler/libtpu" ]; then
    echo "Installing the TPU compiler" >&2
    if ! install --target "$venv/tpu_compiler" libtpu; then
      echo "Cannot install the TPU compiler, libtpu, which plan needs." \
        "launch/tpu.sh can do without it: add --skip_plan." >&2
      exit 1
    fi
  fi
  export PYTHONPATH=$venv/tpu_compiler${PYTHONPATH:+:$PYTHONPATH}
fi

# This is no cloud machine, so libraries need not look for a metadata server.
export NO_GCE_CHECK=${NO_GCE_CHECK:-true} TPU_SKIP_MDS_QUERY=${TPU_SKIP_MDS_QUERY:-1}

if [ "${1:-}" = test ]; then
  cd "$root"
  # The tests start many processes, and each would compile JAX's and TensorFlow's sources anew.
  unset PYTHONDONTWRITEBYTECODE
  exec "$venv/bin/python" -m pytest --numprocesses 2 --dist loadfile "${@:2}"
fi
LABSE_JAX_COMMAND=$0 exec "$venv/bin/python" -m labse_jax "$@"
