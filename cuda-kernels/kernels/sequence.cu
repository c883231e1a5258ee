// The cost of an order of jobs over time, one thread for each: the twin of solver/src/swarm/sequence/decode.rs.
#include "common.cuh"

// solver/src/swarm/gpu.rs and sequence/plan.rs describe these, and the buffers.
struct Args {
    u32 particles, step, stream, first_particle, wave_particles, first_stage, end_stage;
    u32 dimensions, axes_at, nodes, gpus, weight, jobs_at, terms_at, starts_at, slots_at;
};

#include "swarm_motion.cuh"

constexpr int WHOLE = 1000, MISSED_DEADLINE = 1 << 24, NO_END = 0x7fffffff;
constexpr u32 NO_JOB = ~0u;

struct Job {
    int gpus, share, workers, deadline;
};

struct Slot {
    int until, open, level;
};

struct Offer {
    int end, left;
    u32 node, slot;
};

struct Decoder {
    const Args& args;
    const int* __restrict__ task;
    const int* __restrict__ keys;
    // The wave's particles lie side by side: a bit for each job that starts now, the last job taken, then the slots.
    int* state;

    __device__ int& word(u32 index) const { return state[index * args.wave_particles]; }

    __device__ Slot slot(u32 gpu) const { return {word(2 + 3 * gpu), word(3 + 3 * gpu), word(4 + 3 * gpu)}; }

    __device__ void set_slot(u32 gpu, Slot slot) const {
        word(2 + 3 * gpu) = slot.until, word(3 + 3 * gpu) = slot.open, word(4 + 3 * gpu) = slot.level;
    }

    __device__ u32 first(u32 node) const { return task[args.starts_at + node]; }

    __device__ Job job(u32 id) const {
        const int* at = task + args.jobs_at + 4 * id;
        return {at[0], at[1], at[2], at[3]};
    }

    // A job's run time on a node, and its least wait.
    __device__ const int* terms(u32 id, u32 node) const { return task + args.terms_at + 2 * (id * args.nodes + node); }

    __device__ void reset() const {
        word(0) = 0, word(1) = NO_JOB;
        for (u32 gpu = 0; gpu < args.gpus; gpu++) {
            const int* at = task + args.slots_at + 3 * gpu;
            set_slot(gpu, {at[0], at[1], at[2]});
        }
    }

    __device__ bool precedes(u32 a, u32 b) const { return keys[a] < keys[b] || (keys[a] == keys[b] && a < b); }

    __device__ u32 take_next_job() const {
        u32 last = word(1), next = NO_JOB;
        for (u32 id = 0; id < args.dimensions; id++) {
            if ((last == NO_JOB || precedes(last, id)) && (next == NO_JOB || precedes(id, next))) next = id;
        }
        return word(1) = next;
    }

    // The workers that could start now (x), and the capacity that they could draw on (y).
    __device__ int2 open_now(u32 id) const {
        Job wanted = job(id);
        int2 sum = {0, 0};
        for (u32 node = 0; node < args.nodes; node++) {
            if (terms(id, node)[0] == 0 || terms(id, node)[1] > 0) continue;
            int seats = 0, usable = 0;
            for (u32 gpu = first(node); gpu < first(node + 1); gpu++) {
                int level = slot(gpu).level;
                if (level >= wanted.share) seats += level / wanted.share, usable += level;
            }
            if (seats >= wanted.gpus) sum = {sum.x + seats / wanted.gpus, sum.y + usable};
        }
        return sum;
    }

    __device__ Offer offer(u32 id, u32 node, bool only_now) const {
        Job wanted = job(id);
        auto start_on = [&](Slot own) { return own.level >= wanted.share ? own.open : max(own.until, 1); };
        int start = NO_END, left = 0;
        u32 chosen = first(node);
        if (wanted.share == WHOLE) {
            start = start_on(slot(chosen + wanted.gpus - 1));
            left = -WHOLE * wanted.gpus;
            for (u32 gpu = chosen; gpu < first(node + 1); gpu++) left += slot(gpu).until <= start ? WHOLE : 0;
        } else {
            for (u32 gpu = chosen; gpu < first(node + 1); gpu++) {
                Slot own = slot(gpu);
                int own_start = start_on(own), own_left = (own.level >= wanted.share ? own.level : WHOLE) - wanted.share;
                if (own_start < start || (own_start == start && own_left < left)) start = own_start, left = own_left, chosen = gpu;
            }
        }
        start = max(start, terms(id, node)[1]);
        return {only_now && start > 0 ? NO_END : start + terms(id, node)[0], left, node, chosen};
    }

    __device__ void book(Job wanted, Offer best) const {
        for (u32 gpu = best.slot; gpu < best.slot + wanted.gpus; gpu++) {
            Slot own = slot(gpu);
            bool shares = own.level >= wanted.share;
            set_slot(gpu, shares ? Slot{max(own.until, best.end), own.open, own.level - wanted.share}
                                 : Slot{best.end, own.until, WHOLE - wanted.share});
        }
        for (u32 gpu = first(best.node) + 1; gpu < first(best.node + 1); gpu++) {
            Slot own = slot(gpu);
            u32 at = gpu;
            for (; at > first(best.node) && slot(at - 1).until > own.until; at--) set_slot(at, slot(at - 1));
            set_slot(at, own);
        }
    }

    // Books a job's workers, and gives its part of the cost.
    __device__ int place(u32 id, bool only_now) const {
        Job wanted = job(id);
        int end = 0;
        for (int worker = 0; worker < wanted.workers; worker++) {
            Offer best = {NO_END, 0, 0, 0};
            for (u32 node = 0; node < args.nodes; node++) {
                if (terms(id, node)[0] == 0) continue;
                Offer own = offer(id, node, only_now);
                if (own.end < best.end || (own.end == best.end && own.left < best.left)) best = own;
            }
            if (best.end == NO_END) break;
            book(wanted, best);
            end = max(end, best.end);
        }
        return end + (end > wanted.deadline ? MISSED_DEADLINE : 0);
    }

    __device__ int fragmentation() const {
        int free = 0, useless = 0;
        for (u32 gpu = 0; gpu < args.gpus; gpu++) free += slot(gpu).level;
        for (u32 id = 0; id < args.dimensions; id++) useless += free - open_now(id).y;
        return (useless >> 6) * int(args.weight);
    }

    // The stages are: reset, each job now, fragmentation, each job later.
    __device__ int cost_of(u32 stage) const {
        if (stage == 0) return reset(), 0;
        if (stage == args.dimensions + 1) return word(1) = NO_JOB, fragmentation();
        u32 id = take_next_job();
        if (stage > args.dimensions) return u32(word(0)) >> id & 1 ? 0 : place(id, false);
        if (open_now(id).x < job(id).workers) return 0;
        word(0) |= 1u << id;
        return place(id, true);
    }
};

extern "C" __global__ void swarm_decode(Args args, const int* __restrict__ task, const int* __restrict__ swarm, int* scores, int* state) {
    u32 place = blockIdx.x * THREADS + threadIdx.x, particle = args.first_particle + place;
    if (place >= args.wave_particles) return;
    const Decoder decoder = {args, task, swarm + 3 * particle * args.dimensions, state + place};
    int* own = scores + particle * SCORE_WORDS;
    if (args.first_stage == 0) own[STAGES_DONE] = own[WORTH] = 0;
    for (u32 stage = args.first_stage; stage < args.end_stage; stage++) {
        own[WORTH] -= decoder.cost_of(stage);
        own[STAGES_DONE]++;
    }
}
