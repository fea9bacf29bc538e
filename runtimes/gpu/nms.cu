// Plain and contextual NMS: launch gather, rescore and suppress in turn, each with the same Job.
// Then launch pick for each other output of the network, such as its labels or angles.
// nms.py is the reference. kernels.py supplies the upper-case constants, the grids and the size of the workspace.
// The workspace has room for every default box, so no cap drops text, and each loop runs over the candidates alone.

struct Box { float x1, y1, x2, y2; };
struct Candidate { Box box; float score; int index; };
struct Row { Box box; float score, index; };  // A float holds every index up to 2^24 exactly.
struct Size { float width, height; };
struct Settings { float floor, min_score, iou, alpha, beta, distance, contextual, lone, sure, columns; };
struct Relation { bool neighbour; float near, alike; };
struct Offer { float support; int index; };

struct Job {
    const Box* boxes;
    const float* scores;
    const Settings* settings;
    const Size* sizes;         // Of the resized images, before padding. A slot of size 0 holds no image.
    Candidate* workspace;
    Row* kept;                 // Up to `total` rows an image, best first.
    int* counts;
    int batch, total;
};

// An image's part of the workspace: a header in the room of three candidates, then two lists of `total`.
// The header saves the later kernels from reading the settings and the size, which may be on the host.
struct Header { Settings settings; Size size; int candidates; };
struct Part { Header* header; Candidate *first, *second; long long base; };
static_assert(sizeof(Header) <= 3 * sizeof(Candidate));

__device__ Part part_of(const Job& job, long long image) {
    Candidate* start = job.workspace + image * (2 * job.total + 3);
    return {(Header*)start, start + 3, start + 3 + job.total, image * job.total};
}

__device__ float offset_x(Box a, Box b) { return fabsf((a.x1 + a.x2) - (b.x1 + b.x2)) * 0.5f; }
__device__ float offset_y(Box a, Box b) { return fabsf((a.y1 + a.y2) - (b.y1 + b.y2)) * 0.5f; }
__device__ float area(Box a) { return (a.x2 - a.x1) * (a.y2 - a.y1); }
__device__ bool sound(float side) { return side > MIN_SIDE && side < 3e38f; }  // False for NaN too.

__device__ Relation relation(Box a, Box b, Settings settings) {
    float height_a = a.y2 - a.y1, height_b = b.y2 - b.y1;
    float width = ((a.x2 - a.x1) + (b.x2 - b.x1)) * 0.5f, height = (height_a + height_b) * 0.5f;
    float dx = offset_x(a, b), dy = offset_y(a, b);
    bool columns = settings.columns != 0.f;
    bool neighbour = dx >= MIN_OFFSET * width || (columns && dy >= MIN_OFFSET * height);
    float gap_x = fmaxf(dx - width, 0.f), gap_y = columns ? fmaxf(dy - height, 0.f) : dy;
    float near = expf(-(gap_x * gap_x + gap_y * gap_y) / (height * height));
    return {neighbour, near, fminf(height_a, height_b) / fmaxf(height_a, height_b)};
}

// Steps 3 and 4.
__device__ float new_score(Candidate own, Box partner, float partner_score, Settings settings) {
    Relation r = relation(own.box, partner, settings);
    float shared = r.neighbour ? sqrtf(own.score * fminf(partner_score, settings.sure)) : 0.f;
    float dist = fmaxf(r.near * shared, settings.lone * own.score);
    float size = fmaxf(r.near > NEAR_ENOUGH ? r.alike * shared : 0.f, settings.lone * own.score);
    return settings.alpha * own.score + settings.beta * dist + (1.f - settings.alpha - settings.beta) * size;
}

// Step 5.
__device__ bool removes(Box a, Box b, Settings settings, Size size) {
    float width = fminf(a.x2, b.x2) - fmaxf(a.x1, b.x1), height = fminf(a.y2, b.y2) - fmaxf(a.y1, b.y1);
    float shared = fmaxf(width, 0.f) * fmaxf(height, 0.f);
    float dx = offset_x(a, b) / (settings.distance * size.width);
    float dy = offset_y(a, b) / (settings.distance * size.height);
    return shared / (area(a) + area(b) - shared + 1e-9f) >= fmaxf(settings.iou, 1e-9f)
        && (settings.contextual == 0.f || dx * dx + dy * dy <= 1.f);
}

// One block an image. The candidates over the floor go to the first list.
// The atomics leave them in any order. Every later tie is settled by `index`, so the result is the same.
extern "C" __global__ void __launch_bounds__(1024) gather(const Job job) {
    __shared__ Header header;
    const Part part = part_of(job, blockIdx.x);
    if (threadIdx.x == 0) header = {*job.settings, job.sizes[blockIdx.x], 0};
    __syncthreads();
    for (int i = threadIdx.x; i < job.total && header.size.width > 0.f; i += blockDim.x) {
        float score = job.scores[part.base + i];
        if (!(score >= header.settings.floor)) continue;
        Box box = job.boxes[part.base + i];
        if (!sound(box.x2 - box.x1) || !sound(box.y2 - box.y1)) continue;
        part.first[atomicAdd(&header.candidates, 1)] = {box, score, i};
    }
    __syncthreads();
    if (threadIdx.x == 0) *part.header = header;
}

// Step 2. An offer of no support never wins.
__device__ Offer better(Offer a, Offer b) {
    return b.support > a.support || (b.support == a.support && a.support > 0.f && b.index < a.index) ? b : a;
}

// Steps 1 to 4, from the first list to the second. Every pair of candidates is weighed, so the whole GPU shares this:
// the same number of blocks for each image, and a block for a candidate at a time. Its size is a power of two.
extern "C" __global__ void __launch_bounds__(SEEKERS) rescore(const Job job) {
    __shared__ Offer offers[SEEKERS];
    const Part part = part_of(job, blockIdx.x % job.batch);
    const Header header = *part.header;
    if (header.settings.contextual == 0.f) return;
    for (int i = blockIdx.x / job.batch; i < header.candidates; i += gridDim.x / job.batch) {
        Candidate own = part.first[i];
        Offer best = {0.f, own.index};
        for (int j = threadIdx.x; j < header.candidates; j += blockDim.x) {
            Candidate other = part.first[j];
            Relation r = relation(own.box, other.box, header.settings);
            if (r.neighbour) best = better(best, {r.near * r.alike * other.score, other.index});
        }
        offers[threadIdx.x] = best;
        __syncthreads();
        for (int half = blockDim.x / 2; half > 0; half /= 2) {
            if (threadIdx.x < half) offers[threadIdx.x] = best = better(best, offers[threadIdx.x + half]);
            __syncthreads();
        }
        if (threadIdx.x == 0) {
            long long partner = part.base + best.index;
            own.score = new_score(own, job.boxes[partner], job.scores[partner], header.settings);
            part.second[i] = own;
        }
    }
}

// One block an image: the threshold, the sort and step 5.
extern "C" __global__ void __launch_bounds__(1024) suppress(const Job job) {
    __shared__ int survivors;
    __shared__ Candidate few[1024];  // Step 5 takes one candidate at a time, so it gains most from fast memory.
    const Part part = part_of(job, blockIdx.x);
    const Header header = *part.header;
    const bool rescored = header.settings.contextual != 0.f;
    Candidate *scored = rescored ? part.second : part.first, *passed = rescored ? part.first : part.second;
    if (threadIdx.x == 0) survivors = 0;
    __syncthreads();

    for (int i = threadIdx.x; i < header.candidates; i += blockDim.x) {
        if (scored[i].score >= header.settings.min_score) passed[atomicAdd(&survivors, 1)] = scored[i];
    }
    __syncthreads();

    const int length = survivors;
    Candidate* sorted = length <= 1024 ? few : scored;
    for (int i = threadIdx.x; i < length; i += blockDim.x) {
        Candidate own = passed[i];
        int rank = 0;
        for (int j = 0; j < length; ++j) {
            rank += (passed[j].score > own.score) | ((passed[j].score == own.score) & (passed[j].index < own.index));
        }
        sorted[rank] = own;
    }
    __syncthreads();

    // Threads mark only boxes after i, and pass over only boxes up to i, so all take the same path to each barrier.
    int count = 0;
    for (int i = 0; i < length; ++i) {
        if (sorted[i].index < 0) continue;
        Candidate own = sorted[i];
        if (threadIdx.x == 0) job.kept[part.base + count] = {own.box, own.score, (float)own.index};
        ++count;
        for (int j = i + 1 + threadIdx.x; j < length; j += blockDim.x) {
            if (removes(own.box, sorted[j].box, header.settings, header.size)) sorted[j].index = -1;
        }
        __syncthreads();
    }
    if (threadIdx.x == 0) job.counts[blockIdx.x] = count;
}

struct Picking {
    const Row* kept;
    const int* counts;
    const int* source;  // `width` 32-bit values for each candidate. Floats are copied as their bits.
    int* target;        // The same for each kept row.
    int total, width;
};

// One block an image.
extern "C" __global__ void __launch_bounds__(256) pick(const Picking job) {
    const long long base = (long long)blockIdx.x * job.total;
    const int values = job.counts[blockIdx.x] * job.width;
    for (int i = threadIdx.x; i < values; i += blockDim.x) {
        long long candidate = base + (int)job.kept[base + i / job.width].index;
        job.target[base * job.width + i] = job.source[candidate * job.width + i % job.width];
    }
}
