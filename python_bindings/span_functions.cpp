// The functions that the hooks call in every step, as Python built-ins. Once a step has pushed
// ctypes out of the caches, a call through it takes ten microseconds.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "python_bindings/interpreter_symbol.hpp"
#include "python_bindings/source_lines.hpp"
#include "recorder/marks.hpp"
#include "whyidle/export.hpp"

namespace whyidle::python {
namespace {

struct Object;  // PyObject

/// PyMethodDef, with METH_FASTCALL. Both are the same in every Python from 3.7.
struct Method {
  const char* name;
  Object* (*call)(Object* self, Object* const* arguments, std::ptrdiff_t count) noexcept;
  int flags = 0x80;
  const char* documentation = nullptr;
};

struct Api {
  Object* (*new_function)(Method*, Object*, Object*) =
      interpreter_symbol<Object*(Method*, Object*, Object*)>("PyCFunction_NewEx");
  Object* (*from_number)(std::uint64_t) =
      interpreter_symbol<Object*(std::uint64_t)>("PyLong_FromUnsignedLong");
  std::uint64_t (*to_number)(Object*) =
      interpreter_symbol<std::uint64_t(Object*)>("PyLong_AsUnsignedLongMask");
  const char* (*to_text)(Object*) = interpreter_symbol<const char*(Object*)>("PyBytes_AsString");
};

const Api& api() {
  static const Api instance;
  return instance;
}

// Only the hooks call these, with the types that _hooks_library.py declares.
Object* begin(Object* /*self*/, Object* const* arguments, std::ptrdiff_t count) noexcept {
  const char* name = count == 3 ? api().to_text(arguments[1]) : nullptr;
  if (name == nullptr) {
    return nullptr;
  }
  const auto kind = static_cast<EventKind>(api().to_number(arguments[0]));
  return api().from_number(marks::begin(kind, name, api().to_number(arguments[2])));
}

Object* end(Object* /*self*/, Object* const* arguments, std::ptrdiff_t count) noexcept {
  marks::end(count == 1 ? api().to_number(arguments[0]) : 0);
  return api().from_number(0);
}

Object* begin_site(Object* /*self*/, Object* const* /*arguments*/, std::ptrdiff_t) noexcept {
  return api().from_number(begin_call_site());
}

Object* sample(Object* /*self*/, Object* const* /*arguments*/, std::ptrdiff_t) noexcept {
  sample_this_thread();
  return api().from_number(0);
}

constinit std::array<Method, 4> methods{{{"begin", begin},
                                         {"end", end},
                                         {"begin_call_site", begin_site},
                                         {"sample_this_thread", sample}}};

}  // namespace
}  // namespace whyidle::python

/// A new reference to the built-in called `name`. The caller holds the GIL.
extern "C" WHYIDLE_API void* whyidle_builtin(const char* name) noexcept {
  for (auto& method : whyidle::python::methods) {
    if (std::string_view(method.name) == name) {
      return whyidle::python::api().new_function(&method, nullptr, nullptr);
    }
  }
  return nullptr;
}
