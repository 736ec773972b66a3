#include "program.h"

#include <cstring>

namespace s2s {
namespace {

void empty(Frame& frame, const std::vector<Operand>& operands) {
  require(operands.size() == 2 || operands.size() == 3, "an array has one axis or two");
  const auto extent = [&](const Operand& operand) { return Parameter<Size>::of(frame.get(operand)); };
  const int dimensions = static_cast<int>(operands.size()) - 1;
  frame.make_empty(operands[0].slot, dimensions == 2 ? extent(operands[1]) : 1, extent(operands.back()), dimensions);
}

void append(Frame& frame, const std::vector<Operand>& operands) {
  require(operands.size() == 2 && operands[0].slot != operands[1].slot, "append takes rows and another slot");
  frame.append(Parameter<In>::of(frame.get(operands[0])), operands[1].slot);
}

}  // namespace

std::map<std::string, Instruction>& instructions() {
  // It is never destroyed, since a thread may still be running a program at exit.
  static auto& all = *new std::map<std::string, Instruction>{{"empty", empty}, {"append", append}};
  return all;
}

void Frame::run(const Program& program) {
  for (const Call& call : program) (*call.instruction)(*this, call.operands);
}

Frame::Slot& Frame::at(Size slot) {
  require(slot >= 0 && slot < static_cast<Size>(slots_.size()), "the frame has no such slot");
  return slots_[slot];
}

Value Frame::get(const Operand& operand) {
  if (operand.slot < 0) return operand.constant;
  Value value = at(operand.slot).value;
  AnyArray* const a = std::get_if<AnyArray>(&value);
  if (!a) return value;
  const Size stop = operand.stop < 0 ? a->shape[1] : operand.stop;
  require(0 <= operand.start && operand.start <= stop && stop <= a->shape[1], "an array has no such columns");
  a->data = static_cast<char*>(a->data) + 4 * operand.start * a->strides[1], a->shape[1] = stop - operand.start;
  if (operand.form == Operand::TRANSPOSED) {
    require(a->dimensions == 2, "only a matrix can be transposed");
    std::swap(a->shape[0], a->shape[1]), std::swap(a->strides[0], a->strides[1]);
  } else if (operand.form == Operand::FLAT) {
    require(a->shape[0] <= 1 || a->strides[0] == a->shape[1] * a->strides[1], "an array with gaps cannot be flat");
    a->shape[1] *= a->shape[0], a->shape[0] = 1, a->dimensions = 1;
  }
  return value;
}

void Frame::make_empty(Size index, Size rows, Size cols, int dimensions) {
  Slot& slot = at(index);
  const Size size = checked_size(rows, cols);
  if (!slot.buffer || size > slot.capacity || (SANITIZED && size != slot.capacity)) {
    slot = Slot{};  // The old block goes back to the pool first.
    slot.buffer = std::make_shared<Buffer>(size), slot.capacity = size;
  }
  slot.value = AnyArray{slot.buffer->data(), {rows, cols}, {cols, 1}, dimensions, false, true};
}

void Frame::append(In rows, Size index) {
  Slot& slot = at(index);
  const Size cols = length(rows, 1);
  const Out old = slot.value.index() ? Parameter<Out>::of(slot.value) : Out{nullptr, {0, cols}, {cols, 1}};
  require(length(old, 1) == cols && (!old.data || (slot.buffer && old.data == slot.buffer->data())),
          "the rows do not suit the slot");
  const Size total = length(old) + length(rows), size = checked_size(total, cols);
  if (!slot.buffer || size > slot.capacity) {
    // Make room for 32 steps like this one, up to 64 MB, and at least double the matrix.
    const Size capacity = std::max(2 * size, std::min<Size>(32 * rows.size(), 1 << 24));
    auto grown = std::make_shared<Buffer>(capacity);
    if (old.size()) std::memcpy(grown->data(), old.data, old.size() * sizeof(float));
    slot.buffer = std::move(grown), slot.capacity = capacity;
  }
  slot.value = AnyArray{slot.buffer->data(), {total, cols}, {cols, 1}, 2, false, true};
  kernels.copy(rows, Out{slot.buffer->data() + old.size(), {length(rows), cols}, {cols, 1}});
}

}  // namespace s2s
