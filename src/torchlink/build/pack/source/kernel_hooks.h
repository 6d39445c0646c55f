// Compiled in front of the model's kernels, whose calls it sends to kernel_errors.h.
asm(".set GOMP_parallel, torchlink_parallel\n"
    ".set GOMP_barrier, torchlink_barrier\n"
    ".set aoti_torch_check, torchlink_check\n"
    ".set __cxa_throw, torchlink_throw\n");
