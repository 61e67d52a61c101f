// What CMSSW expects of a model's wrapper. Projects include this header, and do not carry it.
#pragma once

#include <any>
#include <iostream>
#include <memory>
#include <string>

namespace hls4mlEmulator {
struct Model {
    virtual ~Model() = default;
    virtual void prepare_input(std::any) = 0;
    virtual void predict() = 0;
    virtual void read_result(std::any) = 0;
};
}  // namespace hls4mlEmulator
