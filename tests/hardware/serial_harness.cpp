// Stands for the board's USB bridge: standard input goes to the design's rx, and its tx to standard output.
// The bridge's clock is 2% fast. With an argument N, one bit of the Nth byte that it sends is flipped.

#include <unistd.h>

#include <cstdlib>
#include <deque>

#include "Vtop.h"
#include "verilated.h"

int main(int argc, char **argv) {
    constexpr double kClocksPerBit = 24.5;
    constexpr long kQuietCycles = 2000;
    const long damaged = argc > 1 ? std::atol(argv[1]) : -1;
    VerilatedContext context;
    context.randReset(2);
    context.randSeed(1);
    Vtop top{&context};
    std::deque<unsigned char> waiting;
    long sending = -1, receiving = -1, active = 0, sent = 0;
    unsigned out = 0, in = 0;
    for (long cycle = 0;; ++cycle) {
        if (waiting.empty() && cycle - active > kQuietCycles) {
            unsigned char bytes[4096];
            const long count = read(0, bytes, sizeof bytes);
            if (count <= 0) return 0;
            waiting.insert(waiting.end(), bytes, bytes + count);
        }
        if (sending < 0 && !waiting.empty()) {
            out = 1 << 9 | (waiting.front() ^ (sent++ == damaged)) << 1;
            waiting.pop_front();
            sending = active = cycle;
        }
        top.rx = sending < 0 || (out >> int((cycle - sending) / kClocksPerBit) & 1);
        if (sending >= 0 && cycle + 1 - sending >= 10 * kClocksPerBit) sending = -1;
        top.clk = 0;
        top.eval();
        top.clk = 1;
        top.eval();

        if (receiving < 0 && !top.tx) receiving = active = cycle, in = 0;
        for (int bit = 1; bit <= 9 && receiving >= 0; ++bit) {
            if (cycle - receiving != long((bit + 0.5) * kClocksPerBit)) continue;
            in |= top.tx << (bit - 1);
            if (bit < 9) continue;
            receiving = -1;
            if (in >> 8 && write(1, &in, 1) != 1) return 1;
        }
    }
}
