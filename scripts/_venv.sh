# Sourced by the other scripts: `install EXTRAS` puts the project into .venv, which it makes if need be, and on PATH.
cd "$(dirname "$0")/.."

install() {
  if [ ! -d .venv ]; then
    for python in ${PYTHON:-python3 python python3.14 python3.13 python3.12 python3.11} ""; do
      if [ -z "$python" ]; then
        echo "s2s needs Python 3.11 or newer. Install one, or name it in PYTHON." >&2
        exit 1
      fi
      "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    if ! "$python" -m venv .venv; then
      rm -rf .venv
      echo "Python could not make a virtual environment. On Debian and Ubuntu: apt install python3-venv" >&2
      exit 1
    fi
  fi
  PATH="$PWD/.venv/bin:$PWD/.venv/Scripts:$PATH"
  echo "Installing s2s[$1] into .venv, and compiling its kernels ..." >&2
  python -m pip install --quiet --disable-pip-version-check --editable ".[$1]"
}
