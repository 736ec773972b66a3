// Recorded programs: lists of kernel calls that run without the interpreter. kernels/recording.py makes them.
//
// An operand is a constant, such as a weight, or names a slot of the frame that the program runs in. Sizes are operands
// too, so one program serves batches of any size. Each call passes the checks in checked.h, as one from Python does.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "checked.h"

namespace s2s {

// An array whose type is known only when the program runs. A vector has the shape [1, length].
struct AnyArray {
  void* data;
  Size shape[2], strides[2];
  int dimensions;
  bool holds_ids, writable;
};

using Value = std::variant<std::monostate, int64_t, double, AnyArray, const Packed*>;

struct Operand {
  enum Form { PLAIN, TRANSPOSED, FLAT };
  Value constant;
  Size slot = -1;             // negative for a constant
  Size start = 0, stop = -1;  // the columns to take, where a negative stop stands for the last
  Form form = PLAIN;
};

class Frame;
using Instruction = std::function<void(Frame&, const std::vector<Operand>&)>;

struct Call {
  const Instruction* instruction;
  std::vector<Operand> operands;
};

using Program = std::vector<Call>;

// The values that programs work on. One thread at a time may use a frame.
class Frame {
 public:
  Frame(const Kernels& kernels, Size slots) : kernels(kernels), slots_(checked_size(slots, 1)) {}

  void run(const Program& program);
  void set(Size slot, const Value& value) { at(slot).value = value; }
  Value get(const Operand& operand);
  std::shared_ptr<Buffer> buffer(Size slot) { return at(slot).buffer; }

  // Makes the slot an uninitialised array. It keeps its memory from one use to the next, if that is large enough.
  void make_empty(Size slot, Size rows, Size cols, int dimensions);
  // Adds rows to the end of the matrix in a slot, which may hold nothing yet.
  void append(In rows, Size slot);

  const Kernels kernels;

 private:
  struct Slot {
    Value value;
    std::shared_ptr<Buffer> buffer;
    Size capacity = 0;  // floats
  };

  Slot& at(Size slot);

  std::vector<Slot> slots_;
};

// Converts a value for a parameter of the type T.
template <class T>
struct Parameter {
  static T of(const Value& value) {
    if (const auto* whole = std::get_if<int64_t>(&value)) return static_cast<T>(*whole);
    if constexpr (std::is_floating_point_v<T>)
      if (const auto* real = std::get_if<double>(&value)) return static_cast<T>(*real);
    require(std::is_same_v<T, bool> && value.index() == 0, "an operand is not a number of the right kind");
    return T{};
  }
};

template <class T, int DIMENSIONS, bool DENSE>
struct Parameter<View<T, DIMENSIONS, DENSE>> {
  static View<T, DIMENSIONS, DENSE> of(const Value& value) {
    const AnyArray* a = std::get_if<AnyArray>(&value);
    require(a && a->dimensions == DIMENSIONS && a->holds_ids == std::is_integral_v<T> &&
                (a->writable || std::is_const_v<T>),
            "an operand is not an array of the right kind");
    const bool rows_are_dense = a->shape[1] <= 1 || a->strides[1] == 1;
    require(!DENSE || (rows_are_dense && (a->shape[0] <= 1 || a->strides[0] == a->shape[1])), "an operand has gaps");
    View<T, DIMENSIONS, DENSE> view{static_cast<T*>(a->data), {}, {}};
    for (int axis = 0; axis < DIMENSIONS; ++axis)
      view.shape[axis] = a->shape[2 - DIMENSIONS + axis], view.strides[axis] = a->strides[2 - DIMENSIONS + axis];
    return view;
  }
};

template <class T>
struct Parameter<std::optional<T>> {
  static std::optional<T> of(const Value& value) {
    return value.index() == 0 ? std::nullopt : std::optional(Parameter<T>::of(value));
  }
};

template <>
struct Parameter<const Packed&> {
  static const Packed& of(const Value& value) {
    require(std::holds_alternative<const Packed*>(value), "an operand is not a packed matrix");
    return *std::get<const Packed*>(value);
  }
};

template <class Result, class... Parameters, size_t... INDEX>
void call_kernel(Result (Kernels::*method)(Parameters...) const, Frame& frame, const std::vector<Operand>& operands,
                 std::index_sequence<INDEX...>) {
  require(operands.size() <= sizeof...(INDEX), "a call has too many operands");
  // A missing operand counts as None or False, which are all the defaults that kernels have.
  (frame.kernels.*method)(Parameter<Parameters>::of(INDEX < operands.size() ? frame.get(operands[INDEX]) : Value{})...);
}

template <class Result, class... Parameters>
Instruction instruction_of(Result (Kernels::*method)(Parameters...) const) {
  return [method](Frame& frame, const std::vector<Operand>& operands) {
    call_kernel(method, frame, operands, std::index_sequence_for<Parameters...>{});
  };
}

// Returns the instructions by name: `empty(slot, [rows,] cols)`, `append(rows, slot)`, and the kernels.
std::map<std::string, Instruction>& instructions();

}  // namespace s2s
