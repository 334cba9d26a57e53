# Sourced from the repository's root. Gives `uv`, installed where the README's commands put it.
if [ ! -x .venv-uv/bin/uv ]; then
  python3 -m venv .venv-uv
  .venv-uv/bin/pip install --quiet uv
fi
uv_program=$PWD/.venv-uv/bin/uv
uv() { "$uv_program" "$@"; }
