// One thread block as fibers on one OS thread. A fiber runs until it must wait for others.
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

namespace fibers {

constexpr unsigned MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = 64 * 1024 + 192;  // Not a power of two, or all stacks share cache sets.
alignas(64) static char stacks[MAX_THREADS][STACK_BYTES];

#ifdef __x86_64__
// swapcontext makes a system call each time, which is some fifty times slower than this.
struct Context {
    void* stack_pointer;
};
extern "C" void fibers_switch(Context* from, Context* to);
asm(".pushsection .text; .hidden fibers_switch; .globl fibers_switch; fibers_switch:"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov (%rsi), %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret; .popsection");

static void prepare(Context* context, char* stack, void (*entry)()) {
    void** top = reinterpret_cast<void**>(stack + STACK_BYTES);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(entry);
    context->stack_pointer = top - 8;
}
#else
using Context = ucontext_t;
static void fibers_switch(Context* from, Context* to) { swapcontext(from, to); }

static void prepare(Context* context, char* stack, void (*entry)()) {
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = STACK_BYTES;
    makecontext(context, entry, 0);
}
#endif

static Context host, contexts[MAX_THREADS];
// The last fiber woken runs first, so that one warp races far ahead and a missing barrier shows.
static unsigned ready[MAX_THREADS], ready_count;
static unsigned at_barrier[MAX_THREADS], barrier_count;
static unsigned current, running_count;
static void (*body)();

static void wake(unsigned thread) { ready[ready_count++] = thread; }

static void suspend() {
    unsigned self = current;
    if (ready_count == 0) return fibers_switch(&contexts[self], &host);
    current = ready[--ready_count];
    if (current != self) fibers_switch(&contexts[self], &contexts[current]);
}

static void release_full_barrier() {
    if (barrier_count != running_count) return;
    for (unsigned i = 0; i < barrier_count; i++) wake(at_barrier[i]);
    barrier_count = 0;
}

static void barrier() {
    at_barrier[barrier_count++] = current;
    release_full_barrier();
    suspend();
}

static void start() {
    body();
    running_count--;
    release_full_barrier();
    suspend();
}

// False if some threads were left waiting for others that never came.
static bool run_block(unsigned threads, bool backwards, void (*work)()) {
    body = work;
    running_count = threads;
    ready_count = barrier_count = 0;
    for (unsigned i = 0; i < threads; i++) {
        prepare(&contexts[i], stacks[i], start);
        wake(backwards ? i : threads - 1 - i);
    }
    current = ready[--ready_count];
    fibers_switch(&host, &contexts[current]);
    return running_count == 0;
}

}  // namespace fibers
