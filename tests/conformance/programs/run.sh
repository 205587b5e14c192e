#!/usr/bin/env bash
# Builds and runs the generated headers in this folder. It needs nothing but a compiler.
# Each line of the file `batches` lists the cases of one program, and the file `settings` says how to build.
# A case leaves NAME.replies or NAME.failure. With an argument, those are also packed into that archive.
set -uo pipefail
archive=${1:+$(realpath "$1")}
cd "$(dirname "$0")" || exit

# The first case that leaves no replies has stopped the program; the rest run again without it.
run_cases() {
  local program=$1 status
  shift
  while (($#)); do
    { "./$program" "$@"; } >"$program.output" 2>&1
    status=$?
    while (($#)) && [[ -e $1.replies ]]; do shift; done
    (($#)) || break
    { cat "$program.output"; echo "The program ended with status $status."; } >"$1.failure"
    shift
  done
}

# A batch that doesn't compile is halved, until the cases at fault stand alone.
build_and_run() {
  local program=batch_$1_$# name
  {
    echo '#include "compiled_case.hpp"'
    for name in "$@"; do printf '#include "%s.hxx"\nCONFORMANCE_CASE(%s)\n' "$name" "$name"; done
  } >"$program.$extension"
  if $compiler -std=c++17 "$program.$extension" run_compiled.o exchange.o $flags -o "$program" 2>"$program.log"; then
    run_cases "$program" "$@"
  elif (($# == 1)); then
    { echo "It doesn't compile:"; grep -m 5 -E 'error|undefined' "$program.log" | cut -c 1-400; } >"$1.failure"
  else
    build_and_run "${@:1:$#/2}"
    build_and_run "${@:$#/2+1}"
  fi
}

source ./settings
export compiler flags extension
export -f run_cases build_and_run

rm -f ./*.replies ./*.failure
$host_compiler -std=c++17 $host_flags -c run_compiled.cpp && $host_compiler -std=c++17 $host_flags -c exchange.cpp || exit
xargs -r -L 1 -P "${jobs:-$(nproc)}" bash -c 'build_and_run "$@"' build_and_run <batches

if [[ $archive ]]; then
  { $compiler --version; nvidia-smi --query-gpu=name --format=csv,noheader; } >machine 2>/dev/null
  find . -name machine -o -name '*.replies' -o -name '*.failure' | tar -czf "$archive" -T -
  echo "$(find . -name '*.replies' | wc -l) cases ran and $(find . -name '*.failure' | wc -l) didn't, in $SECONDS s"
fi
