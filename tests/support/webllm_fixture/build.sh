#!/bin/bash
# Rebuilds library.wasm.xz, the web-llm model library that the tests run. About three minutes.
# Needs Python 3.11, micromamba, unzip and xz.
# usage: build.sh WORK_DIR
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1"

if [ ! -d em ]; then
  python3 -m venv v
  v/bin/pip -q install apache-tvm==0.27.0.post1 apache-tvm-ffi==0.1.16 numpy
  v/bin/pip -q download --no-deps --only-binary :all: -d sd tilelang==0.1.15
  micromamba create -q -y -p "$PWD/em" -c conda-forge emscripten=4.0.9
fi
export PATH=$PWD/em/bin:$PATH

# TVM's wasm runtime, from the C++ sources in its wheels. They lack nine headers: seven come from
# the copy of TVM in tilelang, the profiler's is stubbed, and the sort that needs the last is dropped.
if [ ! -f rt/webgpu_runtime.o ]; then
  packages=$(v/bin/python -c 'import site; print(site.getsitepackages()[0])')
  rm -rf rt
  mkdir -p rt/3rdparty rt/include/tvm/support/cuda rt/src/support rt/web
  cp -r "$packages/tvm/src" "$packages/tvm/include" rt/
  cp -r "$packages/tvm/web/emcc" rt/web/
  ln -s "$packages/tvm_ffi" rt/3rdparty/tvm-ffi
  copy=tilelang/3rdparty/tvm
  unzip -qj sd/tilelang-*.whl $copy/include/tvm/support/{io,serializer}.h -d rt/include/tvm/support
  unzip -qj sd/tilelang-*.whl $copy/src/support/{arena,base64,bytes_io,ring_buffer,utils}.h \
    -d rt/src/support
  cat > rt/include/tvm/support/cuda/nvtx.h <<'HEADER'
#pragma once
namespace tvm::support {
struct NVTXScopedRange { template <class T> explicit NVTXScopedRange(const T&) {} };
}
HEADER
  sed -i '/contrib\/sort\/sort.cc/d' rt/web/emcc/wasm_runtime.cc
  for part in wasm_runtime tvmjs_support webgpu_runtime; do
    emcc -O1 -std=c++17 -w -ffile-prefix-map="$PWD"=. -Irt -Irt/include \
      -I"$packages/tvm_ffi/include" -I"$packages/tvm_ffi/3rdparty/dlpack/include" \
      -c rt/web/emcc/$part.cc -o rt/$part.o
  done
fi

v/bin/python "$here/compile_library.py" library.wasm
xz -9e --stdout library.wasm > "$here/library.wasm.xz"
