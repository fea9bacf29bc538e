// Takes a plugin through its life by its C++ interface, in the order that TensorRT's documentation gives. That is the
// way TensorRT reaches a Python plugin, across NVIDIA's bindings. Only the order of each class's methods matters here.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

struct Dims { int rank; int64_t sizes[8]; };
struct Tensor { Dims dims; int type, format; float scale; };
struct Range { Tensor tensor; Dims min, max, opt; };
struct Field { const char* name; const void* data; int type, length; };
struct Fields { int count; const Field* fields; };
struct Size { virtual ~Size() = default; int64_t value = 0; };
struct Sizes { int rank; const Size* sizes[8]; };

struct Arithmetic {
    virtual ~Arithmetic() = default;
    virtual const Size* constant(int64_t value) {
        made.push_back(std::make_unique<Size>());
        made.back()->value = value;
        return made.back().get();
    }
    std::vector<std::unique_ptr<Size>> made;
};
struct Builder { virtual ~Builder() = default; Arithmetic* arithmetic; };

struct Versioned { virtual void language() = 0; virtual void info() = 0; virtual ~Versioned() = default; };
struct Plugin : Versioned { virtual void* capability(int kind) = 0; virtual Plugin* clone() = 0; };
struct Creator : Versioned {
    virtual Plugin* create(const char* name, const Fields* fields, int phase) = 0;
    virtual const Fields* field_names() = 0;
};
struct Build : Versioned {
    virtual int configure(const Range* in, int inputs, const Range* out, int outputs) = 0;
    virtual int output_types(int* out, int outputs, const int* in, int inputs) = 0;
    virtual int output_shapes(const Sizes* in, int inputs, const Sizes*, int, Sizes* out, int outputs, Builder&) = 0;
    virtual bool supports(int position, const Range* tensors, int inputs, int outputs) = 0;
    virtual int outputs() = 0;
    virtual size_t workspace(const Range* in, int inputs, const Range* out, int outputs) = 0;
};
struct Run : Versioned {
    virtual int set_tactic(int tactic) = 0;
    virtual int shapes_changed(const Tensor* in, int inputs, const Tensor* out, int outputs) = 0;
    virtual int enqueue(const Tensor*, const Tensor*, void* const* in, void* const* out, void* space, void* stream) = 0;
    virtual Plugin* attach(void* resources) = 0;
    virtual const Fields* fields() = 0;
};

enum { FLOAT = 0, HALF = 1, INT = 3, FLOAT_FIELD = 1, BUILD = 1, RUN = 2 };
#define REQUIRE(condition) if (!(condition)) return #condition

struct Saved {
    std::vector<std::string> names;
    std::vector<float> values;

    // Whatever has been freed is overwritten first, so that a dangling pointer shows.
    Saved(const Fields* given) {
        std::vector<std::unique_ptr<char[]>> litter;
        for (int i = 0; i < 4096; ++i) {
            litter.emplace_back(new char[8 + i % 64 * 8]);
            std::memset(litter.back().get(), 0, 8 + i % 64 * 8);
        }
        for (int i = 0; i < given->count; ++i) {
            const Field& field = given->fields[i];
            names.push_back(field.name ? field.name : "");
            values.push_back(field.data ? *static_cast<const float*>(field.data) : 0);
        }
    }

    Plugin* create(Creator* creator, int phase) {
        std::vector<Field> list;
        for (size_t i = 0; i < names.size(); ++i) list.push_back({names[i].c_str(), &values[i], FLOAT_FIELD, 1});
        Fields fields = {int(list.size()), list.data()};
        return creator->create("nms", &fields, phase);
    }
};

// Returns the first condition that fails, or null. `addresses` has the inputs and then the outputs.
extern "C" const char* live(
    Creator* creator, const float* settings, int inputs, int batch, int total,
    void* const* addresses, void* (*allocate)(size_t), void* stream
) {
    std::vector<Tensor> tensors = {
        {{2, {batch, 2}}, FLOAT}, {{3, {batch, total, 4}}, FLOAT}, {{2, {batch, total}}, FLOAT},
        {{2, {batch, total}}, INT}, {{3, {batch, total, 6}}, FLOAT}, {{1, {batch}}, INT},
    };
    tensors.erase(tensors.begin() + inputs, tensors.begin() + 4);
    Arithmetic arithmetic;
    Builder builder;
    builder.arithmetic = &arithmetic;
    std::vector<Range> ranges;
    std::vector<Sizes> shapes;
    std::vector<int> types;
    for (Tensor tensor : tensors) {
        shapes.push_back({tensor.dims.rank});
        for (int axis = 0; axis < tensor.dims.rank; ++axis) {
            shapes.back().sizes[axis] = arithmetic.constant(tensor.dims.sizes[axis]);
        }
        ranges.push_back({tensor, {tensor.dims.rank, {1, 1, 1}}, tensor.dims, {tensor.dims.rank, {1, 1, 1}}});
        types.push_back(tensor.type);
    }

    Saved attributes(creator->field_names());
    attributes.values.assign(settings, settings + attributes.names.size());
    Plugin* parsed = attributes.create(creator, 0);
    REQUIRE(parsed);
    Plugin* built = parsed->clone();
    delete parsed;
    auto build = static_cast<Build*>(built->capability(BUILD));
    int given_types[2];
    Sizes given[2];
    REQUIRE(build->outputs() == 2);
    REQUIRE(build->output_types(given_types, 2, types.data(), inputs) == 0);
    REQUIRE(build->output_shapes(shapes.data(), inputs, nullptr, 0, given, 2, builder) == 0);
    for (int output = 0; output < 2; ++output) {
        const Tensor& wanted = tensors[inputs + output];
        REQUIRE(given_types[output] == wanted.type && given[output].rank == wanted.dims.rank);
        for (int axis = 0; axis < wanted.dims.rank; ++axis) {
            REQUIRE(given[output].sizes[axis]->value == wanted.dims.sizes[axis]);
        }
    }
    for (int position = 0; position < inputs + 2; ++position) {
        std::vector<Range> halved = ranges, packed = ranges;
        halved[position].tensor.type = HALF, packed[position].tensor.format = 1;
        REQUIRE(build->supports(position, ranges.data(), inputs, 2));
        REQUIRE(!build->supports(position, halved.data(), inputs, 2));
        REQUIRE(!build->supports(position, packed.data(), inputs, 2));
    }
    REQUIRE(build->configure(ranges.data(), inputs, &ranges[inputs], 2) == 0);
    void* workspace = allocate(build->workspace(ranges.data(), inputs, &ranges[inputs], 2));
    Saved serialised(static_cast<Run*>(built->capability(RUN))->fields());
    REQUIRE(serialised.names == attributes.names && serialised.values == attributes.values);
    delete built;

    Plugin* loaded = serialised.create(creator, 1);
    REQUIRE(loaded);
    Plugin* attached = static_cast<Run*>(loaded->capability(RUN))->attach(nullptr);
    auto run = static_cast<Run*>(attached->capability(RUN));
    REQUIRE(run->set_tactic(0) == 0 && run->shapes_changed(tensors.data(), inputs, &tensors[inputs], 2) == 0);
    REQUIRE(run->enqueue(tensors.data(), &tensors[inputs], addresses, addresses + inputs, workspace, stream) == 0);
    delete attached;
    delete loaded;
    return nullptr;
}
