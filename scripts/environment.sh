# Sourced by ./run and ./check. Makes .venv with the extras named in $extras, and puts it on the PATH.
# Nothing is installed again until pyproject.toml changes.
venv="$root/.venv"
stamp="$venv/installed-$extras"
if ! cmp -s "$root/pyproject.toml" "$stamp"; then
    echo "Installing lowhawk[$extras] into $venv. This takes a few minutes, once." >&2
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root[$extras]" >&2
    "$venv/bin/python" -m compileall -q "$root/src"
    cp "$root/pyproject.toml" "$stamp"
fi
PATH="$venv/bin:$PATH"
