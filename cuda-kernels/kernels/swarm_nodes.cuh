// One particle's nodes: which GPUs each would give a job, and booking them. solver/src/swarm/image.rs has the formats.
//
// A packed node has its GPUs' levels within its own 32 bytes. Any other has a slot for each GPU.
#pragma once

constexpr u32 PACKED_GPUS = 8, HAS_SLOTS = 1u << 30, IS_TWIN = 1u << 31;

struct __align__(16) Slot {
    // Level | free share << 16, free memory, the card's memory | class << 24, and its model.
    int amounts, memory;
    u32 card, model;

    __device__ __forceinline__ int level() const { return amounts & 0xffff; }
};

struct __align__(16) Head {
    // `sums` is the total of the levels | idle GPUs << 16 | a packed node's idle GPUs, as bits, << 24.
    int cpu, memory;
    u32 sums;
    int stranded;
};

struct Record {
    Head head;
    // A packed node's GPUs that are partly used have their levels here, in 16 bits each. Any other's `x` is its first slot.
    uint4 gaps;
};

// What the search needs to know of a node that has changed.
struct Summary {
    int cpu, idle, largest_share;
};

__device__ __forceinline__ int gap_of(uint4 gaps, u32 gpu) {
    u32 pair = gpu < 2 ? gaps.x : gpu < 4 ? gaps.y : gpu < 6 ? gaps.z : gaps.w;
    return pair >> gpu % 2 * 16 & 0xffff;
}

// A bit for each. They are few, so finding them all at once beats a look at each GPU.
__device__ __forceinline__ u32 gaps_of_at_least(uint4 gaps, int level) {
    auto tops = [&](u32 pair) { return (pair + (0x8000 - level) * 0x10001u) & 0x80008000u; };
    u32 bits = tops(gaps.x) >> 15 | tops(gaps.y) >> 13 | tops(gaps.z) >> 11 | tops(gaps.w) >> 9;
    return (bits | bits >> 15) & 255;
}

// ANY_SLOTS is false for a task whose nodes are all packed, which leaves out most of the code.
template <bool ANY_SLOTS> struct Nodes {
    const Args& args;
    const u32* __restrict__ task;
    const Costs& costs;
    Record* records;
    Slot* slots;

    __device__ __forceinline__ u32 hardware(u32 node) const { return task[args.hardware_at + node]; }

    __device__ __forceinline__ bool has_slots(u32 node) const { return ANY_SLOTS && hardware(node) & HAS_SLOTS; }

    // `gpu` becomes the one that a packed node would give a share.
    __device__ __forceinline__ Offer packed_offer(uint4 gaps, u32 idle_bits, u32 gpu_class, const Job& job, u32& gpu) const {
        int rent = costs.rent(gpu_class, job.share);
        if (job.kind != SHARE) return {__popc(idle_bits) < job.count ? NO_KEY : job.count * rent, job.count * WHOLE};
        int least = costs.waste[WHOLE - job.share] * int(PACKED_GPUS) + __ffs(idle_bits) - 1;
        if (idle_bits == 0) least = NO_KEY;
        for (u32 fitting = gaps_of_at_least(gaps, job.share); fitting != 0;) {
            int other = 31 - __clz(fitting), level = gap_of(gaps, other);
            fitting ^= 1u << other;
            least = min(least, (costs.waste[level - job.share] - costs.waste[level]) * int(PACKED_GPUS) + other);
        }
        gpu = u32(least) % PACKED_GPUS;
        return {least == NO_KEY ? NO_KEY : (least >> 3) + rent, job.share};
    }

    // Takes the job's part from a copy of a slot.
    __device__ __forceinline__ Offer slot_offer(Slot& slot, const Job& job) const {
        int level = slot.level(), share = (slot.amounts >> 16) - job.share, card_memory = slot.card & 0xffffff;
        bool by_memory = job.gpu_memory > 0 && job.kind == SHARE;
        int memory = slot.memory - (by_memory ? WHOLE * job.gpu_memory : job.share * card_memory);
        int left = !by_memory ? level - job.share : memory < 0 ? -1 : min(share, int(u32(memory) / max(card_memory, 1)));
        if (left < 0 || job.gpu_memory > card_memory) return {NO_KEY, 0};
        if (job.model_row != 0 && !(task[job.model_row + slot.model / 32] >> slot.model % 32 & 1)) return {NO_KEY, 0};
        slot.amounts = left | share << 16, slot.memory = memory;
        return {costs.waste[left] - costs.waste[level] + costs.rent(slot.card >> 24, level - left), level - left};
    }

    // One GPU: the cheapest. Several: those already in use, then idle ones.
    template <bool TAKE> __device__ __forceinline__ Offer slots_offer(u32 first, int cards, const Job& job) const {
        Slot* own = slots + first;
        if (job.count == 1) {
            Offer best = {NO_KEY, 0};
            int best_gpu = 0;
#pragma unroll 2
            for (int gpu = 0; gpu < cards; gpu++) {
                Slot slot = own[gpu];
                Offer one = slot_offer(slot, job);
                if (one.cost < best.cost) best = one, best_gpu = gpu;
            }
            if (TAKE) slot_offer(own[best_gpu], job);
            return best;
        }
        Offer all = {0, 0};
        int wanted = job.count;
        for (u32 idle = job.kind != SHARE; idle < 2; idle++) {
            for (int gpu = 0; gpu < cards && wanted > 0; gpu++) {
                Slot slot = own[gpu];
                if ((slot.level() == WHOLE) != idle) continue;
                Offer one = slot_offer(slot, job);
                if (one.cost == NO_KEY) continue;
                all = {all.cost + one.cost, all.lost + one.lost};
                wanted--;
                if (TAKE) own[gpu] = slot;
            }
        }
        return wanted == 0 ? all : Offer{NO_KEY, 0};
    }

    // The key of a node that is eligible for the job, or NO_KEY if it lacks the room.
    __device__ __forceinline__ int key(u32 node, const Job& job, u32& gpu) const {
        const auto [head, gaps] = records[node];
        u32 fixed = hardware(node);
        Node free = {head.cpu, head.memory, int(head.sums & 0xffff), int(head.sums >> 16 & 255), head.stranded,
                     int(fixed & 255), int(fixed >> 8 & 255)};
        bool is_roomy = (head.cpu >= job.cpu) & (head.memory >= job.memory);
        Offer gpus = !has_slots(node) ? packed_offer(gaps, head.sums >> 24, fixed >> 16 & 255, job, gpu)
                     : is_roomy       ? slots_offer<false>(gaps.x, free.cards, job)
                                      : Offer{NO_KEY, 0};
        return is_roomy & (gpus.cost != NO_KEY) ? costs.key(node, free, job, gpus) : NO_KEY;
    }

    // Stores a packed node whose GPUs have changed.
    __device__ __forceinline__ Summary store_packed(u32 node, int cpu, int memory, int total, u32 idle_bits, uint4 gaps) const {
        int largest = 0;
#pragma unroll
        for (u32 gpu = 0; gpu < PACKED_GPUS; gpu++) largest = max(largest, gap_of(gaps, gpu));
        u32 sums = total | __popc(idle_bits) << 16 | idle_bits << 24;
        records[node] = {{cpu, memory, sums, costs.stranded(total, cpu, memory)}, gaps};
        return {cpu, __popc(idle_bits), largest};
    }

    // The same for a node with slots.
    __device__ __forceinline__ Summary store_with_slots(u32 node, int cpu, int memory) const {
        const Slot* own = slots + records[node].gaps.x;
        int total = 0, idle = 0, largest = 0;
#pragma unroll 2
        for (u32 gpu = 0, cards = hardware(node) & 255; gpu < cards; gpu++) {
            total += own[gpu].level(), idle += own[gpu].level() == WHOLE, largest = max(largest, own[gpu].amounts >> 16);
        }
        records[node].head = {cpu, memory, u32(total | idle << 16), costs.stranded(total, cpu, memory)};
        return {cpu, idle, largest};
    }

    // `gpu` is what `key` gave.
    __device__ __forceinline__ Summary book(u32 node, const Job& job, u32 gpu) const {
        Record record = records[node];
        int cpu = record.head.cpu - job.cpu, memory = record.head.memory - job.memory;
        if (has_slots(node)) {
            slots_offer<true>(record.gaps.x, hardware(node) & 255, job);
            return store_with_slots(node, cpu, memory);
        }
        u32 idle_bits = record.head.sums >> 24;
        uint4 gaps = record.gaps;
        if (job.kind == SHARE) {
            u32 change = u32((idle_bits >> gpu & 1 ? WHOLE : 0) - job.share) << gpu % 2 * 16;
            gaps.x += gpu / 2 == 0 ? change : 0, gaps.y += gpu / 2 == 1 ? change : 0;
            gaps.z += gpu / 2 == 2 ? change : 0, gaps.w += gpu / 2 == 3 ? change : 0;
            idle_bits &= ~(1u << gpu);
        } else {
#pragma unroll 1
            for (int taken = 0; taken < job.count; taken++) idle_bits &= idle_bits - 1;
        }
        return store_packed(node, cpu, memory, int(record.head.sums & 0xffff) - job.count * job.share, idle_bits, gaps);
    }

    __device__ __forceinline__ Summary reset(u32 node) const {
        Record start = reinterpret_cast<const Record*>(task + args.nodes_at)[node];
        if (!has_slots(node)) {
            return store_packed(node, start.head.cpu, start.head.memory, start.head.sums & 0xffff, start.head.sums >> 24, start.gaps);
        }
        records[node].gaps = start.gaps;
        for (u32 slot = start.gaps.x, end = slot + (hardware(node) & 255); slot < end; slot++) {
            slots[slot] = reinterpret_cast<const Slot*>(task + args.slots_at)[slot];
        }
        return store_with_slots(node, start.head.cpu, start.head.memory);
    }

    __device__ __forceinline__ int fragmentation(u32 node) const {
        Record record = records[node];
        int cards = hardware(node) & 255, total = record.head.sums & 0xffff, sum = total < cards * WHOLE ? total : 0;
        for (int gpu = 0; gpu < cards; gpu++) {
            int level = has_slots(node)                      ? slots[record.gaps.x + gpu].level()
                        : record.head.sums >> (24 + gpu) & 1 ? WHOLE
                                                             : gap_of(record.gaps, gpu);
            sum += int(task[args.waste_at + level]);
        }
        return sum;
    }
};
