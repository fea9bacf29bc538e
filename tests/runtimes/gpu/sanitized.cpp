// The kernels as a program for GCC's sanitizers, on buffers of exactly the size that the Python side gives them.
// Its arguments are the batch, the default boxes an image, and the workspace's bytes.
#include <cstdio>
#include <random>

#include "host.cpp"

int main(int, char** arguments) {
    const int batch = std::atoi(arguments[1]), total = std::atoi(arguments[2]);
    std::minstd_rand seeded;
    auto draw = [&](int limit) { return float(seeded() % limit); };
    std::vector<Box> boxes(batch * total);
    std::vector<float> scores(batch * total);
    for (int i = 0; i < batch * total; ++i) {
        float x = draw(200), y = draw(100);
        boxes[i] = {x, y, x + 8 + draw(20), y + 8 + draw(4)};
        scores[i] = 0.5f + draw(8) / 16;  // Every box is a candidate, and many tie.
    }
    scores[0] = boxes[1].x1 = NAN;
    std::vector<int> pairs(2 * batch * total), picked(pairs.size()), counts(batch);
    std::vector<Size> sizes(batch, {200, 100});
    std::vector<Row> kept(batch * total);
    std::vector<char> workspace(std::atoi(arguments[3]));
    const Settings contextual = {0, 0, 0.25, 0.4, 0.3, 0.2, 1, 0.8, 0.9, 1}, keep_all = {0, 0, 2, 0.4, 0.3, 0.2, 0};
    for (Settings settings : {contextual, keep_all}) {
        Job job = {
            boxes.data(), scores.data(), &settings, sizes.data(), (Candidate*)workspace.data(),
            kept.data(), counts.data(), batch, total,
        };
        launch("gather", batch, 0, &job), launch("rescore", 3 * batch, 0, &job), launch("suppress", batch, 0, &job);
        Picking picking = {kept.data(), counts.data(), pairs.data(), picked.data(), total, 2};
        launch("pick", batch, 16, &picking);
        std::printf("%d\n", counts.back());
    }
    for (int side : {1, 7, 90}) {
        int blocks = side > 64 ? 2 : 1, count = side / blocks;
        std::vector<unsigned char> pixels(side * side * 3), input(32 * 32 * 3);
        Resizing job = {
            pixels.data(), input.data(), 3 * side, 3, 1, count / 30., count / 32.,
            blocks, blocks, count, count, 30, 32, 32, 32,
        };
        launch("resize", 5, 256, &job);
    }
}
