// planted_bugs BUG: misuses the API so that the bug happens inside libwhyidle.so. That each is
// reported shows that the library is instrumented, and that reports are seen.
#include <cstring>
#include <memory>
#include <string_view>
#include <thread>

#include "whyidle/whyidle.hpp"

int main(int argc, char** argv) {
  const std::string_view bug = argc > 1 ? argv[1] : "";
  auto scope = std::make_unique<whyidle::Scope>();
  whyidle::Scope* const kept = scope.get();
  if (bug == "race") {
    const std::jthread other([&] { kept->end(); });
    kept->end();
  } else if (bug == "freed") {
    scope.reset();
    kept->end();
  } else if (bug == "misaligned") {
    alignas(whyidle::Scope) char bytes[2 * sizeof(whyidle::Scope)] = {};
    // Through a plain function pointer, so that this program's own checks do not see it first.
    const auto member = &whyidle::Scope::end;
    void (*end)(void*) = nullptr;
    std::memcpy(static_cast<void*>(&end), &member, sizeof end);
    end(bytes + 1);
  }
  return 0;
}
