#!/bin/sh
# Install what the tests need and run them. Arguments are passed on to pytest.
. "$(dirname -- "$0")/common.sh"

install dev
cd "$ROOT"
exec "$PYTHON" -m pytest "$@"
