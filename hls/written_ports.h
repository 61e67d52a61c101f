// Moves doubles into and out of a written project's ports, and runs it over a file of events.
#pragma once

#include <cmath>
#include <cstdio>
#include <utility>
#include <vector>

#include "ap_int.h"
#include "hls_stream.h"

namespace blindmap {

using Row = std::vector<double>;

// Where each layer's values go, when they are asked for.
inline Row *layers = nullptr;

template <class T> void assign(T &to, double value) { to = value; }
// Their own conversion turns a small negative number into 1.
template <int W> void assign(ap_int<W> &to, double value) { to = std::trunc(value); }
template <int W> void assign(ap_uint<W> &to, double value) { to = std::trunc(value); }

// A beat of a stream is one number, or an array of them.
template <class T, class = void> struct Packed {
    static void fill(T &to, const double *&from) { assign(to, *from++); }
    static void copy(const T &from, Row &to) { to.push_back(static_cast<double>(from)); }
};

template <class T> struct Packed<T, std::void_t<typename T::value_type>> {
    using Element = typename T::value_type;
    static constexpr size_t size = sizeof(T) / sizeof(Element);
    static void fill(T &to, const double *&from) {
        for (size_t i = 0; i < size; i++) Packed<Element>::fill(to[i], from);
    }
    static void copy(const T &from, Row &to) {
        for (size_t i = 0; i < size; i++) Packed<Element>::copy(from[i], to);
    }
};

template <class A, class B> struct Packed<std::pair<A, B>> {
    static void copy(const std::pair<A, B> &from, Row &to) {
        Packed<A>::copy(from.first, to);
        Packed<B>::copy(from.second, to);
    }
};

template <class T> void fill(T *to, size_t count, const double *&from) {
    for (const double *end = from + count; from < end;) Packed<T>::fill(*to++, from);
}

template <class T> void fill(hls::stream<T> &to, size_t count, const double *&from) {
    for (const double *end = from + count; from < end;) {
        T beat;
        Packed<T>::fill(beat, from);
        to.write(beat);
    }
}

template <class T> void copy(const T *from, size_t count, Row &to) {
    for (size_t end = to.size() + count; to.size() < end;) Packed<T>::copy(*from++, to);
}

// With `keep`, the stream is left as it was.
template <class T> void copy(hls::stream<T> &from, size_t, Row &to, bool keep = false) {
    for (size_t beats = from.size(); beats > 0; beats--) {
        T beat = from.read();
        Packed<T>::copy(beat, to);
        if (keep) from.write(beat);
    }
}

template <class T> void observe(const T *values, size_t count) {
    if (layers) copy(values, count, *layers);
}

template <class T> void observe(hls::stream<T> &values, size_t count) {
    if (layers) copy(values, count, *layers, true);
}

// PROGRAM IN OUT [layers]. Both files hold doubles, one event after another.
inline int simulate(int argc, char **argv, size_t inputs, void (*run)(const double *, Row &)) {
    std::FILE *events = argc >= 3 ? std::fopen(argv[1], "rb") : nullptr;
    std::FILE *results = events ? std::fopen(argv[2], "wb") : nullptr;
    if (!results) {
        std::perror("csim IN OUT [layers]");
        return 2;
    }
    Row in(inputs), out, seen;
    if (argc > 3) layers = &seen;
    while (std::fread(in.data(), sizeof(double), in.size(), events) == in.size()) {
        run(in.data(), out);
        for (Row *row : {&out, &seen}) {
            std::fwrite(row->data(), sizeof(double), row->size(), results);
            row->clear();
        }
    }
    return std::ferror(results) || std::fclose(results);
}

}  // namespace blindmap
