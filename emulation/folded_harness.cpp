// Loads image.bin into the folded engine, and streams the frames of inputs.bin through it back to back.
// Writes outputs.bin, verdicts.bin, and ends.bin: the cycle of each frame's last result, counted from the
// first input.
//
// Usage: harness VALUES_IN_A_FRAME MOST_QUIET_CYCLES

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "Vtop.h"
#include "verilated.h"

namespace {

// A verdict follows its frame's last result by less than this.
constexpr int kVerdictCycles = 128;

[[noreturn]] void fail(const char* reason) {
    std::fprintf(stderr, "%s\n", reason);
    std::exit(1);
}

template <typename T>
std::vector<T> read(const char* name) {
    std::ifstream file(name, std::ios::binary | std::ios::ate);
    if (!file) fail("An input file is missing.");
    std::vector<T> values(file.tellg() / sizeof(T));
    file.seekg(0).read(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
    return values;
}

template <typename T>
void write(const char* name, const std::vector<T>& values) {
    std::ofstream file(name, std::ios::binary);
    file.write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    if (!file.flush()) fail("An output file could not be written.");
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) fail("Usage: harness VALUES_IN_A_FRAME MOST_QUIET_CYCLES");
    const size_t frame_size = std::strtoull(argv[1], nullptr, 10);
    const int64_t timeout_cycles = std::strtoll(argv[2], nullptr, 10);
    const auto image = read<uint64_t>("image.bin");
    const auto inputs = read<uint32_t>("inputs.bin");

    // Registers and memories start at random, so that nothing can depend on their first values.
    VerilatedContext context;
    context.randReset(2);
    context.randSeed(1);
    Vtop top{&context};
    const auto set_clock = [&](bool level) {
        top.clk = level;
        top.eval();
    };

    top.s_axis_load_tvalid = top.s_axis_tvalid = 0;
    top.m_axis_tready = top.m_axis_verdict_tready = top.rst = 1;
    set_clock(0);
    set_clock(1);
    top.rst = 0;

    std::vector<uint32_t> outputs, verdicts;
    std::vector<int64_t> ends;
    size_t loaded = 0, sent = 0;
    int64_t start = 0, active = 0;
    for (int64_t cycle = 0; ends.size() < inputs.size() / frame_size || cycle - active < kVerdictCycles; ++cycle) {
        top.s_axis_load_tvalid = loaded < image.size();
        top.s_axis_load_tdata = loaded < image.size() ? image[loaded] : 0;
        top.s_axis_load_tlast = loaded + 1 == image.size();
        top.s_axis_tvalid = sent < inputs.size();
        top.s_axis_tdata = sent < inputs.size() ? inputs[sent] : 0;
        top.s_axis_tlast = (sent + 1) % frame_size == 0;
        set_clock(0);

        if (top.s_axis_load_tvalid && top.s_axis_load_tready) {
            ++loaded;
            active = cycle;
        }
        if (top.s_axis_tvalid && top.s_axis_tready) {
            if (sent++ == 0) start = cycle;
            active = cycle;
        }
        if (top.m_axis_tvalid) {
            if (top.m_axis_tuser) fail("The engine took a frame for short or long.");
            if (outputs.size() == (ends.size() + 1) << 22) fail("The engine never ended a frame.");
            outputs.push_back(top.m_axis_tdata);
            if (top.m_axis_tlast) ends.push_back(cycle - start);
            if (ends.size() * frame_size > sent) fail("The engine gave more frames than it took.");
            active = cycle;
        }
        if (top.m_axis_verdict_tvalid) {
            for (int word = 0; word < 4; ++word) verdicts.push_back(top.m_axis_verdict_tdata[word]);
        }
        if (top.load_error) fail("The engine refused the load image: it is damaged, or for another engine.");
        if (cycle - active > timeout_cycles) fail("The engine stopped answering.");
        set_clock(1);
    }
    top.final();
    write("outputs.bin", outputs);
    write("verdicts.bin", verdicts);
    write("ends.bin", ends);
}
