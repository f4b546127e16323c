// The input is the state, already estimated and predicted.
#include <tinympc/admm.hpp>
#include <tinympc/tiny_data.hpp>

extern "C" void begin() {}

extern "C" void tick(const float *input, float *output) {
    TinyWorkspace &work = *tiny_solver.work;
    for (int at = 0; at < work.nx; at++) work.x(at, 0) = input[at];
    solve(&tiny_solver);  // all that tiny_solve does
    for (int at = 0; at < work.nu; at++) output[at] = tiny_solver.solution->u(at, 0);
}
