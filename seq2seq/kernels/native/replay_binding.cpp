// The part of the Python module that replays recorded programs.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "beam.h"
#include "python.h"

namespace s2s {
namespace {

// A search returns to the interpreter this often, so that Ctrl-C need not wait for its end.
constexpr auto SIGNAL_INTERVAL = std::chrono::milliseconds(200);

// The caller has to keep the object alive for as long as the value is used.
Value value_of(nb::handle object) {
  if (object.is_none()) return {};
  if (PyLong_Check(object.ptr())) return nb::cast<int64_t>(nb::int_(object));
  if (PyFloat_Check(object.ptr())) return nb::cast<double>(object);
  if (nb::isinstance<Packed>(object)) return nb::cast<const Packed*>(object);
  const NumPyArray* const array = NumPyArray::of(object);
  require(array, "an operand must be a number, an array or None");
  const int last = array->dimensions - 1;
  const bool holds_ids = array->holds<int32_t>();
  require((last == 0 || last == 1) && (holds_ids || array->holds<float>()),
          "an array must be a vector or a matrix, of float32 or int32");
  return AnyArray{array->data,
                  {last ? array->shape[0] : 1, array->shape[last]},
                  {array->strides[0] / 4, array->strides[last] / 4},
                  last + 1,
                  holds_ids,
                  (array->flags & NumPyArray::WRITABLE) != 0};
}

template <class T>
T item(nb::tuple items, size_t index) { return Parameter<T>::of(value_of(items[index])); }

std::unique_ptr<ShortlistedBatch> shortlisted(const Kernels& kernels, nb::tuple given) {
  require(given.size() == 12, "a shortlist has ten fields, and the sources have two");
  const ShortlistedLayer layer{
      item<In>(given, 0), item<std::optional<InVector>>(given, 1), item<const Packed&>(given, 2),
      item<Ids>(given, 3), item<InVector>(given, 4), item<const Packed&>(given, 5),
      item<Ids>(given, 6), item<Ids>(given, 7), item<In>(given, 8), item<float>(given, 9)};
  const Ids ids = item<Ids>(given, 10), offsets = item<Ids>(given, 11);
  const Unlocked unlocked;
  return std::make_unique<ShortlistedBatch>(kernels, layer, ids, offsets);
}

struct OwningProgram {
  // Each call is a tuple of an instruction's name and its operands. An operand that is a tuple itself holds the last
  // four fields of Operand.
  explicit OwningProgram(nb::tuple given) : constants(given) {
    for (nb::handle one : given) {
      const auto call = nb::cast<nb::tuple>(one);
      require(call.size() > 0, "a call needs an instruction");
      const auto instruction = instructions().find(nb::cast<std::string>(call[0]));
      require(instruction != instructions().end(), "there is no such instruction");
      std::vector<Operand> operands;
      for (size_t i = 1; i < call.size(); ++i) {
        if (nb::isinstance<nb::tuple>(call[i])) {
          const auto [slot, start, stop, form] = nb::cast<std::tuple<Size, Size, Size, int>>(call[i]);
          require(form >= Operand::PLAIN && form <= Operand::FLAT, "an operand has no such form");
          operands.push_back({{}, slot, start, stop, static_cast<Operand::Form>(form)});
        } else {
          operands.push_back({value_of(call[i])});
        }
      }
      calls.push_back({&instruction->second, std::move(operands)});
    }
  }

  nb::tuple constants;
  Program calls;
};

struct OwningFrame {
  OwningFrame(const Kernels& kernels, Size slots, Size threads) : frame(kernels, slots), threads(threads) {}

  // Puts the inputs into the slots from `first` on, and runs the program.
  void run(const OwningProgram& program, Size first, nb::tuple inputs) {
    for (nb::handle input : inputs) {
      frame.set(first, value_of(input));
      held[first++] = nb::borrow(input);
    }
    const Computing computing;
    const Team team(threads);
    frame.run(program.calls);
  }

  // Returns the array that a program has made in this slot. The next program may overwrite it.
  nb::ndarray<nb::numpy, float> get(Size slot) {
    const Value value = frame.get({{}, slot});
    const AnyArray* const a = std::get_if<AnyArray>(&value);
    require(a && frame.buffer(slot) && a->data == frame.buffer(slot)->data(), "no program has filled this slot");
    const size_t shape[] = {static_cast<size_t>(a->shape[0]), static_cast<size_t>(a->shape[1])};
    return to_numpy(frame.buffer(slot), a->dimensions, shape + 2 - a->dimensions);
  }

  Frame frame;
  const Size threads;
  std::map<Size, nb::object> held;
};

struct OwningDecoding {
  OwningDecoding(OwningFrame& owner, const OwningProgram& step, Size sentences, int32_t start_token)
      : owner(owner), decoding(owner.frame, step.calls, sentences, start_token) {}

  nb::ndarray<nb::numpy, float> step(std::optional<Ids> tokens) {
    {
      const Computing computing;
      const Team team(owner.threads);
      decoding.step(tokens ? vector(*tokens, decoding.hypotheses()) : nullptr);
    }
    return owner.get(LOGITS);
  }

  void select(Ids hypotheses) { decoding.select(data(hypotheses), length(hypotheses)); }

  // `limits` is [sentences, the fields of SentenceLimits]. A `shortlist` is the fields of ShortlistedLayer, and then
  // the sources' ids and offsets. Returns for each sentence a list of `hypothesis`, which is a named tuple of the
  // score, the log-probability, the tokens, and whether the length limit ended them. `poll` may raise to stop it.
  nb::list beam_search(In masks, Dense<const bool> visible, int32_t end, IdTable limits,
                       std::tuple<Size, double, Size, Size> beam, std::optional<nb::tuple> shortlist,
                       nb::handle hypothesis, nb::handle poll) {
    require(length(limits, 1) == 4, "a sentence has four limits");
    std::vector<SentenceLimits> all_limits;
    for (const int32_t* row = data(limits); row < limits.data + limits.size(); row += 4)
      all_limits.push_back({row[0], row[1], row[2], row[3]});
    const LogitsMask mask{masks, visible, end};
    const auto [width, length_penalty, no_repeat_ngram, patience] = beam;
    const std::unique_ptr<ShortlistedBatch> batch = shortlist ? shortlisted(owner.frame.kernels, *shortlist) : nullptr;
    BeamSearch search(decoding, mask, {width, length_penalty, no_repeat_ngram, patience}, all_limits, batch.get());
    std::vector<std::vector<Hypothesis>> found;
    while (found.size() < all_limits.size()) {
      if (PyErr_CheckSignals()) throw nb::python_error();
      poll();
      try {
        const Computing computing;
        const Team team(owner.threads);
        const auto deadline = std::chrono::steady_clock::now() + SIGNAL_INTERVAL;
        while (!search.is_done() && std::chrono::steady_clock::now() < deadline) search.advance();
        while (search.is_done() && found.size() < all_limits.size()) found.push_back(search.results(found.size()));
      } catch (const std::domain_error& error) {
        PyErr_SetString(PyExc_FloatingPointError, error.what());
        throw nb::python_error();
      }
    }

    // The class's own constructor is written in Python, and would take longer than all the rest.
    const nb::object make = nb::handle(reinterpret_cast<PyObject*>(&PyTuple_Type)).attr("__new__");
    nb::list results;
    for (size_t sentence = 0; sentence < found.size(); ++sentence) {
      nb::list best;
      for (const Hypothesis& one : found[sentence]) {
        const bool capped = static_cast<Size>(one.tokens.size()) == all_limits[sentence].max_length;
        best.append(make(hypothesis, nb::make_tuple(one.score, one.log_prob, one.tokens, capped)));
      }
      results.append(best);
    }
    return results;
  }

  OwningFrame& owner;
  Decoding decoding;
};

}  // namespace

void bind_replay(nb::module_& module) {
  using namespace nb::literals;
  module.attr("STEP_SLOTS") = nb::cast(std::vector<std::string>(std::begin(STEP_SLOTS), std::end(STEP_SLOTS)));
  nb::class_<OwningProgram>(module, "Program").def(nb::init<nb::tuple>());
  nb::class_<OwningFrame>(module, "Frame")
      .def(nb::init<const Kernels&, Size, Size>())
      .def("run", &OwningFrame::run)
      .def("get", &OwningFrame::get);
  nb::class_<OwningDecoding>(module, "Decoding")
      .def(nb::init<OwningFrame&, const OwningProgram&, Size, int32_t>(), nb::keep_alive<1, 2>(),
           nb::keep_alive<1, 3>())
      .def("step", &OwningDecoding::step, nb::arg("tokens").none())
      .def("select", &OwningDecoding::select)
      .def("beam_search", &OwningDecoding::beam_search, "masks"_a, "visible"_a, "end"_a, "limits"_a, "beam"_a,
           "shortlist"_a.none(), "hypothesis"_a, "poll"_a);
}

}  // namespace s2s
