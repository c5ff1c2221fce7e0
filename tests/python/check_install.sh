#!/bin/sh
# Installs the last commit as a wheel and from a git URL, each into a new environment. Then it moves
# the clone that they came from away, and has each compile and run two models.
#
# It builds the compiler twice and downloads packages, so it is no part of `make test`.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH SNUG
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 SNUG_CACHE="$work/cache"

git clone -q "$root" checkout
cp checkout/examples/analogy/analogy.snug checkout/tests/python/use_installed.py .
python3 -m venv wheel
python3 -m venv git
wheel/bin/pip wheel --no-deps --wheel-dir wheels ./checkout
wheel/bin/pip install wheels/*.whl onnx
git/bin/pip install "git+file://$work/checkout" onnx
mv checkout moved

du -h wheels/*.whl
for form in wheel git; do
  echo "== $form"
  $form/bin/python use_installed.py
done
