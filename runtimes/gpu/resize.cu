// The rule of resize.py, in the integer arithmetic of OpenCV. One thread a pixel of the padded input.

struct Resizing {
    const unsigned char* pixels;
    unsigned char* input;
    long long row, column, channel;  // Strides, in bytes.
    double step_x, step_y;
    int across, down, columns, rows;  // The blocks that are averaged first: their size, and how many there are.
    int width, height, input_width, input_height;
};

// Two neighbours along one axis, and their weights out of 2048.
struct Taps { int first, second, first_weight, second_weight; };

// At an edge OpenCV gives one column all the weight, but weighs the same row twice. The two round differently.
__device__ Taps taps(int place, double step, int count, bool across) {
    float position = (float)((place + 0.5) * step - 0.5);
    if (across) position = fminf(fmaxf(position, 0.f), count - 1.f);
    float whole = floorf(position), part = position - whole;
    return {
        max((int)whole, 0), min((int)whole + 1, count - 1), (int)rintf((1.f - part) * 2048), (int)rintf(part * 2048)
    };
}

// One pixel of the image once its blocks are averaged. OpenCV rounds a half up in a square, and to even in a pair.
__device__ int reduced(const Resizing& job, int x, int y, int channel) {
    const unsigned char* block =
        job.pixels + y * job.down * job.row + x * job.across * job.column + channel * job.channel;
    int sum = 0, count = job.across * job.down;
    for (int j = 0; j < job.down; ++j) {
        for (int i = 0; i < job.across; ++i) sum += block[j * job.row + i * job.column];
    }
    return count == 2 ? (int)rintf(sum * 0.5f) : (sum + count / 2) / count;
}

__device__ int along_row(const Resizing& job, Taps x, int y, int channel) {
    int first = reduced(job, x.first, y, channel), second = reduced(job, x.second, y, channel);
    return (x.first_weight * first + x.second_weight * second) >> 4;
}

extern "C" __global__ void resize(const Resizing job) {
    int index = blockIdx.x * blockDim.x + threadIdx.x, column = index % job.input_width, row = index / job.input_width;
    if (row >= job.input_height) return;
    Taps x = taps(column, job.step_x, job.columns, true), y = taps(row, job.step_y, job.rows, false);
    for (int channel = 0; channel < 3; ++channel) {
        int value = PAD;
        if (column < job.width && row < job.height) {
            int upper = y.first_weight * along_row(job, x, y.first, channel);
            int lower = y.second_weight * along_row(job, x, y.second, channel);
            value = ((upper >> 16) + (lower >> 16) + 2) >> 2;
        }
        job.input[3 * index + channel] = (unsigned char)value;
    }
}
