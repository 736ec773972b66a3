// The Python module. `Kernels(name)` has the methods of the reference KernelSet, for one instruction set. Each method
// releases the interpreter's lock while it computes.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python.h"

namespace s2s {
namespace {

nb::ndarray<nb::numpy, float> empty(const Kernels&, const std::vector<Size>& shape) {
  require(shape.size() <= 32, "a shape has too many axes");
  Size size = 1;
  for (Size extent : shape) size = checked_size(size, extent);
  const std::vector<size_t> extents(shape.begin(), shape.end());
  return to_numpy(std::make_shared<Buffer>(size), extents.size(), extents.data());
}

template <class Result, class... Parameters>
auto unlocked(Result (Kernels::*method)(Parameters...) const) {
  return [method](const Kernels& kernels, typename Python<Parameters>::Type... arguments) {
    const Computing computing;
    return (kernels.*method)(Python<Parameters>::convert(arguments)...);
  };
}

// Makes each kernel a method for Python, and an instruction for recorded programs.
struct KernelClass {
  nb::class_<Kernels> python;

  template <class Method, class... Arguments>
  KernelClass& kernel(const char* name, Method method, Arguments... arguments) {
    python.def(name, unlocked(method), arguments...);
    instructions()[name] = instruction_of(method);
    return *this;
  }
};

}  // namespace

NB_MODULE(_native, module) {
  using namespace nb::literals;
  using K = Kernels;
  nb::set_leak_warnings(false);  // Threads that are still alive at exit may hold arrays.

  module.def("release_memory", release_memory);
  module.def("supported_sets", [] {
    std::vector<std::string> names;
    for (const InstructionSet& set : supported_sets()) names.push_back(set.name);
    return names;
  });
  nb::class_<Packed>(module, "Packed");
  KernelClass kernels{nb::class_<K>(module, "Kernels")};
  kernels.python.def(nb::init<const std::string&>())
      .def("empty", empty, "shape"_a)
      .def("allow_bfloat16", &K::allow_bfloat16, "allowed"_a)
      .def("bfloat16_is_faster", &K::bfloat16_is_faster)
      .def("pack", unlocked(&K::pack), array("b"), "int8"_a = false)
      .def("matmul", unlocked(&K::matmul_packed), array("a"), "b"_a, array("out"), "accumulate"_a = false,
           optional_array("bias") = nb::none(), "relu"_a = false);
  instructions()["matmul_packed"] = instruction_of(&K::matmul_packed);
  kernels
      .kernel("matmul", &K::matmul, array("a"), array("b"), array("out"), "accumulate"_a = false,
              optional_array("bias") = nb::none(), "relu"_a = false)
      .kernel("matmul_listed", &K::matmul_listed, array("a"), array("offsets"), array("table"), optional_array("bias"),
              array("lists"), array("out"))
      .kernel("add_scaled", &K::add_scaled, array("x"), "scale"_a, array("total"))
      .kernel("add_column_sums", &K::add_column_sums, array("x"), array("total"))
      .kernel("squared_norm", &K::squared_norm, array("x"))
      .kernel("fill", &K::fill, "value"_a, array("out"))
      .kernel("copy", &K::copy, array("x"), array("out"))
      .kernel("multiply", &K::multiply, array("x"), array("factors"), array("out"))
      .kernel("relu_backward", &K::relu_backward, array("y"), array("grad"))
      .kernel("swish", &K::swish, array("x"), "slope"_a, "cubic"_a, array("out"))
      .kernel("swish_backward", &K::swish_backward, array("x"), "slope"_a, "cubic"_a, array("grad"))
      .kernel("exact_gelu", &K::exact_gelu, array("x"), array("out"))
      .kernel("exact_gelu_backward", &K::exact_gelu_backward, array("x"), array("grad"))
      .kernel("rotate", &K::rotate, array("x"), array("sinusoids"), array("positions"), "sign"_a)
      .kernel("dropout", &K::dropout, array("x"), optional_array("residual"), "rate"_a, "key"_a, "first_row"_a,
              array("out"))
      .kernel("gather_rows", &K::gather_rows, array("table"), array("ids"), "scale"_a, optional_array("residual"),
              array("out"))
      .kernel("scatter_rows", &K::scatter_rows, array("x"), array("ids"), "scale"_a, array("table"))
      .kernel("adam", &K::adam, array("weights"), array("gradient"), array("mean"), array("variance"), "scale"_a,
              "limit"_a, "rate"_a, "beta1"_a, "beta2"_a, "epsilon"_a, "decay_factor"_a)
      .kernel("norm", &K::norm, array("x"), array("gain"), optional_array("bias"), "center"_a, "epsilon"_a,
              array("out"))
      .kernel("norm_backward", &K::norm_backward, array("x"), array("gain"), "center"_a, "epsilon"_a, array("grad"),
              array("dx"), array("dgain"))
      .kernel("attention", &K::attention, array("query"), array("key"), array("value"), array("query_offsets"),
              array("key_offsets"), "heads"_a, "causal"_a, array("out"), "scale"_a = nb::none(),
              optional_array("position_bias") = nb::none())
      .kernel("attention_backward", &K::attention_backward, array("query"), array("key"), array("value"),
              array("query_offsets"), array("key_offsets"), "heads"_a, "causal"_a, array("grad"), array("dquery"),
              array("dkey"), array("dvalue"), "scale"_a = nb::none(), optional_array("position_bias") = nb::none(),
              optional_array("dposition_bias") = nb::none())
      .kernel("cached_attention", &K::cached_attention, array("query"), array("key"), array("value"), array("history"),
              "heads"_a, array("out"), "scale"_a = nb::none(), optional_array("position_bias") = nb::none())
      .kernel("lstm", &K::lstm, array("x"), array("mixed"), array("previous"), array("bias"), optional_array("gain"),
              array("hidden"), array("memory"))
      .kernel("lstm_backward", &K::lstm_backward, array("x"), array("mixed"), array("previous"), array("bias"),
              optional_array("gain"), array("dhidden"), array("dx"), array("dprevious"), array("dbias"),
              array("dmemory"), optional_array("dgain"))
      .kernel("gru", &K::gru, array("x"), array("mixed"), array("previous"), array("bias"), array("hidden"))
      .kernel("gru_backward", &K::gru_backward, array("x"), array("mixed"), array("previous"), array("bias"),
              array("dhidden"), array("dx"), array("dprevious"), array("dbias"))
      .kernel("rnn", &K::rnn, array("x"), array("mixed"), array("previous"), array("bias"), array("hidden"))
      .kernel("rnn_backward", &K::rnn_backward, array("x"), array("mixed"), array("previous"), array("bias"),
              array("dhidden"), array("dx"), array("dprevious"), array("dbias"))
      .kernel("additive_attention", &K::additive_attention, array("query"), array("key"), array("value"),
              array("sentences"), array("key_offsets"), array("score_weight"), optional_array("coverage"),
              optional_array("coverage_weight"), array("weights"), array("context"))
      .kernel("additive_attention_backward", &K::additive_attention_backward, array("query"), array("key"),
              array("value"), array("sentences"), array("key_offsets"), array("score_weight"),
              optional_array("coverage"), optional_array("coverage_weight"), array("weights"), array("dcontext"),
              array("dquery"), array("dkey"), array("dvalue"), array("dcoverage"), array("dscore_weight"),
              array("dcoverage_weight"))
      .kernel("paired_cross_entropy", &K::paired_cross_entropy, array("logits"), array("targets"), "smoothing"_a,
              "r_drop"_a, array("losses"))
      .kernel("cross_entropy", &K::cross_entropy, array("logits"), array("targets"), "smoothing"_a, "gradient"_a,
              array("losses"))
      .kernel("output_layer_gradients", &K::output_layer_gradients, array("x"), array("weight"), optional_array("bias"),
              array("targets"), "smoothing"_a, "r_drop"_a, "most_rows"_a, array("losses"), optional_array("dx"),
              optional_array("dweight"), optional_array("dbias"))
      .kernel("muon", &K::muon, array("weights"), array("gradient"), array("momentum"), "scale"_a, "limit"_a, "beta"_a,
              "step_size"_a, "decay_factor"_a)
      .kernel("add_softmax", &K::add_softmax, array("logits"), array("total"))
      .kernel("log", &K::log, array("x"))
      .kernel("top_tokens", &K::top_tokens, array("logits"), array("masks"), array("mask_of_row"), array("log_probs"),
              array("tokens"), array("normalizers"));
  bind_replay(module);
}

}  // namespace s2s
