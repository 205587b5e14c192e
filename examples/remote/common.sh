# Shared by examples/remote/run and bench/remote/run, after scripts/support/common.sh.

ucx_libraries=(-lucp -lucs)

# Builds the server for a model in $build_dir/remote, and goes there. It uses the GPU where there is one.
build_server() {
  need_packages g++ libucx-dev
  need_generator
  "$ONNX2CPP_EXECUTABLE" "$1" -o "$build_dir/remote/demapper.hxx" --demapper --quiet
  cd "$build_dir/remote"
  if has_gpu; then
    "${CUDACXX:-nvcc}" -std=c++17 -O2 -arch=native -I. -x cu "$repository/examples/remote/server.cpp" -o server \
      "${ucx_libraries[@]}"
  else
    build_program "$repository/examples/remote/server.cpp" server
  fi
}

build_program() {
  "${CXX:-c++}" -std=c++17 ${CXXFLAGS:--O2 -march=native} -I. -I"$repository" "$1" -o "$2" "${ucx_libraries[@]}"
}

# Starts the server on a free port of loopback, and sets `port`.
start_server() {
  exec {server_output}< <(exec ./server 0)
  server=$!
  trap stop_server EXIT
  local line
  while read -r -t 60 -u "$server_output" line; do
    [[ $line == "listening on port "* ]] && port=${line##* } && return
  done
  die "the server didn't start"
}

stop_server() {
  trap - EXIT
  { kill "$server" && wait "$server"; } 2>/dev/null || true
}
