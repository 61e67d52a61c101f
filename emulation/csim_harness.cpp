// Runs an hls4ml project's C simulation over a file of events.
//
//   csim IN OUT [LAYER SIZE]...
//
// IN and OUT hold doubles, one event after another. Each named layer's values follow the event's outputs.
// It is compiled after a few lines that include the project's sources and define the sizes and run_top().

#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int argc, char **argv) {
    std::FILE *events = argc >= 3 ? std::fopen(argv[1], "rb") : nullptr;
    std::FILE *results = events ? std::fopen(argv[2], "wb") : nullptr;
    if (!results) {
        std::perror("csim IN OUT [LAYER SIZE]...");
        return 2;
    }
    if (argc > 3) allocate_trace_storage(sizeof(double));

    std::vector<double> in(CSIM_INPUTS), out(CSIM_OUTPUTS);
    while (std::fread(in.data(), sizeof(double), in.size(), events) == in.size()) {
        run_top(in.data(), out.data());
        std::fwrite(out.data(), sizeof(double), out.size(), results);
        for (int i = 3; i + 1 < argc; i += 2)
            std::fwrite(nnet::trace_outputs->at(argv[i]), sizeof(double), std::atol(argv[i + 1]), results);
    }
    return std::ferror(results) || std::fclose(results);
}
