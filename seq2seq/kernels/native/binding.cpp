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
  return [method](const Kernels& kernels, Parameters... arguments) {
    const Computing computing;
    return (kernels.*method)(arguments...);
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
  nb::object ndarray = nb::module_::import_("numpy").attr("ndarray");
  NumPyArray::python_type = reinterpret_cast<PyTypeObject*>(ndarray.release().ptr());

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
      .def("pack", unlocked(&K::pack), "b"_a, "int8"_a = false)
      .def("matmul", unlocked(&K::matmul_packed), "a"_a, "b"_a, "out"_a, "accumulate"_a = false,
           optional_array("bias") = nb::none(), "relu"_a = false);
  instructions()["matmul_packed"] = instruction_of(&K::matmul_packed);
  kernels
      .kernel("matmul", &K::matmul, "a"_a, "b"_a, "out"_a, "accumulate"_a = false,
              optional_array("bias") = nb::none(), "relu"_a = false)
      .kernel("matmul_listed", &K::matmul_listed, "a"_a, "offsets"_a, "table"_a, optional_array("bias"),
              "lists"_a, "out"_a)
      .kernel("add_scaled", &K::add_scaled, "x"_a, "scale"_a, "total"_a)
      .kernel("add_column_sums", &K::add_column_sums, "x"_a, "total"_a)
      .kernel("squared_norm", &K::squared_norm, "x"_a)
      .kernel("fill", &K::fill, "value"_a, "out"_a)
      .kernel("copy", &K::copy, "x"_a, "out"_a)
      .kernel("multiply", &K::multiply, "x"_a, "factors"_a, "out"_a)
      .kernel("relu_backward", &K::relu_backward, "y"_a, "grad"_a)
      .kernel("swish", &K::swish, "x"_a, "slope"_a, "cubic"_a, "out"_a)
      .kernel("swish_backward", &K::swish_backward, "x"_a, "slope"_a, "cubic"_a, "grad"_a)
      .kernel("exact_gelu", &K::exact_gelu, "x"_a, "out"_a)
      .kernel("exact_gelu_backward", &K::exact_gelu_backward, "x"_a, "grad"_a)
      .kernel("rotate", &K::rotate, "x"_a, "sinusoids"_a, "positions"_a, "sign"_a)
      .kernel("dropout", &K::dropout, "x"_a, optional_array("residual"), "rate"_a, "key"_a, "first_row"_a,
              "out"_a)
      .kernel("gather_rows", &K::gather_rows, "table"_a, "ids"_a, "scale"_a, optional_array("residual"),
              "out"_a)
      .kernel("scatter_rows", &K::scatter_rows, "x"_a, "ids"_a, "scale"_a, "table"_a)
      .kernel("adam", &K::adam, "weights"_a, "gradient"_a, "mean"_a, "variance"_a, "scale"_a,
              "limit"_a, "rate"_a, "beta1"_a, "beta2"_a, "epsilon"_a, "decay_factor"_a)
      .kernel("norm", &K::norm, "x"_a, "gain"_a, optional_array("bias"), "center"_a, "epsilon"_a,
              "out"_a)
      .kernel("norm_backward", &K::norm_backward, "x"_a, "gain"_a, "center"_a, "epsilon"_a, "grad"_a,
              "dx"_a, "dgain"_a)
      .kernel("attention", &K::attention, "query"_a, "key"_a, "value"_a, "query_offsets"_a,
              "key_offsets"_a, "heads"_a, "causal"_a, "out"_a, "scale"_a = nb::none(),
              optional_array("position_bias") = nb::none())
      .kernel("attention_backward", &K::attention_backward, "query"_a, "key"_a, "value"_a,
              "query_offsets"_a, "key_offsets"_a, "heads"_a, "causal"_a, "grad"_a, "dquery"_a,
              "dkey"_a, "dvalue"_a, "scale"_a = nb::none(), optional_array("position_bias") = nb::none(),
              optional_array("dposition_bias") = nb::none())
      .kernel("cached_attention", &K::cached_attention, "query"_a, "key"_a, "value"_a, "history"_a,
              "heads"_a, "out"_a, "scale"_a = nb::none(), optional_array("position_bias") = nb::none())
      .kernel("lstm", &K::lstm, "x"_a, "mixed"_a, "previous"_a, "bias"_a, optional_array("gain"),
              "hidden"_a, "memory"_a)
      .kernel("lstm_backward", &K::lstm_backward, "x"_a, "mixed"_a, "previous"_a, "bias"_a,
              optional_array("gain"), "dhidden"_a, "dx"_a, "dprevious"_a, "dbias"_a,
              "dmemory"_a, optional_array("dgain"))
      .kernel("gru", &K::gru, "x"_a, "mixed"_a, "previous"_a, "bias"_a, "hidden"_a)
      .kernel("gru_backward", &K::gru_backward, "x"_a, "mixed"_a, "previous"_a, "bias"_a,
              "dhidden"_a, "dx"_a, "dprevious"_a, "dbias"_a)
      .kernel("rnn", &K::rnn, "x"_a, "mixed"_a, "previous"_a, "bias"_a, "hidden"_a)
      .kernel("rnn_backward", &K::rnn_backward, "x"_a, "mixed"_a, "previous"_a, "bias"_a,
              "dhidden"_a, "dx"_a, "dprevious"_a, "dbias"_a)
      .kernel("additive_attention", &K::additive_attention, "query"_a, "key"_a, "value"_a,
              "sentences"_a, "key_offsets"_a, "score_weight"_a, optional_array("coverage"),
              optional_array("coverage_weight"), "weights"_a, "context"_a)
      .kernel("additive_attention_backward", &K::additive_attention_backward, "query"_a, "key"_a,
              "value"_a, "sentences"_a, "key_offsets"_a, "score_weight"_a,
              optional_array("coverage"), optional_array("coverage_weight"), "weights"_a, "dcontext"_a,
              "dquery"_a, "dkey"_a, "dvalue"_a, "dcoverage"_a, "dscore_weight"_a,
              "dcoverage_weight"_a)
      .kernel("paired_cross_entropy", &K::paired_cross_entropy, "logits"_a, "targets"_a, "smoothing"_a,
              "r_drop"_a, "losses"_a)
      .kernel("cross_entropy", &K::cross_entropy, "logits"_a, "targets"_a, "smoothing"_a, "gradient"_a,
              "losses"_a)
      .kernel("output_layer_gradients", &K::output_layer_gradients, "x"_a, "weight"_a, optional_array("bias"),
              "targets"_a, "smoothing"_a, "r_drop"_a, "most_rows"_a, "losses"_a, optional_array("dx"),
              optional_array("dweight"), optional_array("dbias"))
      .kernel("muon", &K::muon, "weights"_a, "gradient"_a, "momentum"_a, "scale"_a, "limit"_a, "beta"_a,
              "step_size"_a, "decay_factor"_a)
      .kernel("add_softmax", &K::add_softmax, "logits"_a, "total"_a)
      .kernel("log", &K::log, "x"_a)
      .kernel("top_tokens", &K::top_tokens, "logits"_a, "masks"_a, "mask_of_row"_a, "log_probs"_a,
              "tokens"_a, "normalizers"_a);
  bind_replay(module);
}

}  // namespace s2s
