# Source this to make `libtorch`: the real CPU libraries and CUDA runtime, and a stand-in for
# `torch_cuda`.
mkdir -p libtorch/lib
ln -sf "$PWD"/wheels/torch/lib/{c10,torch,torch_cpu}.{dll,lib} libtorch/lib
ln -sf "$PWD"/wheels/torch/lib/{libiomp5md,uv}.dll libtorch/lib
ln -sf "$(find -L "$PWD/wheels" -name vcruntime140_threads.dll -print -quit)" libtorch/lib
ln -sf "$PWD"/wheels/nvidia/cuda_runtime/bin/cudart64_12.dll libtorch/lib
ln -sfn "$PWD/wheels/torch/include" libtorch/include
echo 2.14.1+cu128 > libtorch/build-version
llvm-dlltool -m i386:x86-64 -d cudart.def -l cudart.lib
cl /c /std:c++17 torch_cuda.cpp
link /DLL torch_cuda.obj libtorch/lib/torch_cpu.lib cudart.lib /OUT:libtorch/lib/torch_cuda.dll
export LIB=libtorch/lib WINEPATH=libtorch/lib
