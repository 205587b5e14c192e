# What the project's scripts share: where things live, and installing what is missing. Source it from bash.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/onnx2cpp
venv=$cache/venv
build_dir=${ONNX2CPP_BUILD_DIR:-$repository/build/release}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

generator_packages=(g++ cmake ninja-build libfmt-dev libcli11-dev nlohmann-json3-dev libonnx-dev libprotobuf-dev
  protobuf-compiler libssl-dev libmimalloc-dev)

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "Not Debian or Ubuntu: assuming that the likes of these are installed: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "run this as root first: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing with apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

need_python() {
  local requirements=$repository/scripts/support/requirements.txt
  "$venv/bin/python" -c '' 2>/dev/null && cmp -s "$requirements" "$venv/requirements.txt" && return
  say "Installing into $venv:" $(cat "$requirements")
  if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    need_packages python3 python3-venv ca-certificates
    python3 -m venv --clear "$venv"
  fi
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
  cp "$requirements" "$venv/requirements.txt"
}

# Takes a prefix and a package. Fails without a program that reads conda-forge.
install_from_conda_forge() {
  local installer
  installer=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  say "Installing conda-forge's $2 into $1"
  "$installer" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2"
}

# Sets ONNXRUNTIME_ROOT to a prefix with ONNX Runtime's C++ API. Fails if there is none and no way to get one.
need_onnxruntime() {
  export ONNXRUNTIME_ROOT=${ONNXRUNTIME_ROOT:-$cache/onnxruntime}
  [[ -e $ONNXRUNTIME_ROOT/lib/libonnxruntime.so ]] && return
  [[ $ONNXRUNTIME_ROOT == "$cache/onnxruntime" ]] || return 1
  install_from_conda_forge "$ONNXRUNTIME_ROOT" 'onnxruntime-cpp=1.24.*=*cpu'
}

# Sets OPENVINO_ROOT to a folder with include/ and libs/, as in its makers' wheel.
need_openvino() {
  export OPENVINO_ROOT=${OPENVINO_ROOT:-$cache/openvino/openvino}
  [[ -e $OPENVINO_ROOT/include/openvino/openvino.hpp ]] && return
  say "Installing OpenVINO into $cache/openvino"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --target "$cache/openvino" 'openvino==2026.5.*'
}

# Puts ROOT on the PATH. Fails if there is none and no way to get one.
need_root() {
  command -v root >/dev/null && return
  [[ -x $cache/root/bin/root ]] || install_from_conda_forge "$cache/root" 'root_base=6.40.*' || return 1
  export PATH=$PATH:$cache/root/bin
}

need_triton() {
  need_python
  "$venv/bin/python" -c 'import triton' 2>/dev/null && return
  say "Installing Triton into $venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check 'triton==3.6.*'
}

# Configures $build_dir, with the release preset if it is new. The arguments go to CMake.
configure() {
  local first=()
  if [[ ! -f $build_dir/CMakeCache.txt ]]; then
    first=(--preset release)
    if command -v ccache >/dev/null; then first+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  fi
  cmake -S "$repository" -B "$build_dir" --log-level=WARNING "${first[@]}" "$@" >&2
}

# Sets ONNX2CPP_EXECUTABLE, building the generator unless the caller has named one.
need_generator() {
  [[ -n ${ONNX2CPP_EXECUTABLE:-} ]] && return
  need_packages "${generator_packages[@]}"
  say "Building the generator in $build_dir"
  [[ -f $build_dir/build.ninja || -f $build_dir/Makefile ]] || configure -DBUILD_TESTING=OFF
  cmake --build "$build_dir" --parallel "$jobs" --target onnx2cpp_cli >&2
  export ONNX2CPP_EXECUTABLE=$build_dir/bin/onnx2cpp
}

has_gpu() {
  nvidia-smi --list-gpus >/dev/null 2>&1 || [[ -e /etc/nv_tegra_release ]] || return 1
  command -v "${CUDACXX:-nvcc}" >/dev/null && return
  say "There is a GPU, but no nvcc on the PATH: CPU only"
  return 1
}
