"""Runs a written io_stream project as hardware would: a thread for each layer, and FIFOs that fill."""

import re
import subprocess

import numpy as np

from blindmap.toolchain import programs

STALLED = 3
STREAM = """
#define X_HLS_STREAM_SIM_H
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <mutex>
#include <string>
#include <thread>
#include <vector>
namespace hls {
inline std::mutex lock;
inline std::condition_variable changed;
inline int running = 0, waiting = 0;
inline long steps = 0;
inline void wake() { waiting = 0; ++steps; changed.notify_all(); }
template <class Ready> void wait(std::unique_lock<std::mutex> &held, Ready ready) {
    while (!ready()) {
        if (++waiting == running) std::_Exit(3);
        for (long seen = steps; seen == steps;) changed.wait(held);
    }
}
template <class T> struct stream {
    std::deque<T> words;
    size_t depth = -1;
    stream(const char *name = "") { if (const char *given = std::getenv(name)) depth = std::atoi(given); }
    size_t size() { return words.size(); }
    T read() {
        std::unique_lock<std::mutex> held(lock);
        wait(held, [&] { return !words.empty(); });
        T word = words.front();
        words.pop_front();
        wake();
        return word;
    }
    void write(const T &word) {
        std::unique_lock<std::mutex> held(lock);
        wait(held, [&] { return words.size() < depth; });
        words.push_back(word);
        wake();
    }
};
}
"""
MAIN = """
int main() {{
    std::vector<double> row({inputs}), result({outputs});
    {ports}
    for (; std::fread(row.data(), sizeof(double), row.size(), stdin); ++events) {{ {fill} }}
    {top}({names});
    for (int i = 0; i < events; i++) {{
        {take}
        std::fwrite(result.data(), sizeof(double), result.size(), stdout);
    }}
}}
"""


class BoundedProject:
    def __init__(self, project, sizes, work):
        """`sizes` has the numbers in an event at each port, with the output last."""
        (source,) = project.glob("firmware/*.cpp")
        text = re.sub(r".*save_layer_output.*", "", source.read_text())
        self.depths = {
            name: int(depth) for name, depth in re.findall(r"STREAM variable=(\w+) depth=(\d+)", text)
        }
        calls = list(re.finditer(r"nnet::\w+<.*\); //.*", text))
        layers = "".join(
            f"layers.emplace_back([&] {{ for (int i = 0; i < events; i++) {each[0]}\n"
            "std::lock_guard<std::mutex> held(hls::lock); --hls::running; hls::wake(); });\n"
            for each in calls
        )
        declared = "\n".join(re.findall(r"hls::stream<\w+> \w+\(.*", text[calls[0].start() :]))
        body = f"{declared} std::vector<std::thread> layers; hls::running = {len(calls)};\n{layers}"
        ports = re.findall(r"hls::stream<(\w+)> &(\w+)", text)
        starts = np.cumsum([0, *sizes])
        main = MAIN.format(
            inputs=starts[-2],
            outputs=sizes[-1],
            ports="".join(f"hls::stream<{kind}> {name};" for kind, name in ports),
            fill="".join(
                f"nnet::convert_data<double, {kind}, {size}>(&row[{start}], {name});"
                for (kind, name), size, start in zip(ports[:-1], sizes, starts, strict=False)
            ),
            top=source.stem,
            names=", ".join(name for _, name in ports),
            take=f"nnet::convert_data<{ports[-1][0]}, double, {sizes[-1]}>({ports[-1][1]}, result.data());",
        )
        (work / "bounded.cpp").write_text(
            f"{STREAM}\nint events = 0;\n{text[: calls[0].start()]}{body}"
            f"for (auto &each : layers) each.join(); }}{main}"
        )
        flags = [
            "-std=c++17",
            "-w",
            "-pthread",
            "-Ifirmware",
            "-Ifirmware/ap_types",
            '-DWEIGHTS_DIR="firmware/weights"',
        ]
        programs.compiler().run([*flags, work / "bounded.cpp", "-o", work / "bounded"], "Compiling", project)
        self.project, self.program = project, work / "bounded"

    def run(self, rows, **cut):
        """Its outputs, or None if every layer waits for ever."""
        depths = {name: str(depth) for name, depth in (self.depths | cut).items()}
        given = np.asarray(rows, np.float64).tobytes()
        done = subprocess.run(
            [self.program], input=given, capture_output=True, cwd=self.project, env=depths, timeout=120
        )
        assert done.returncode in (0, STALLED), done.stderr
        return None if done.returncode else np.frombuffer(done.stdout).reshape(len(rows), -1)
