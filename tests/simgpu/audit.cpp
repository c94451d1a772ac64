// The dynamic linker's auditor (rtld-audit(7)) that puts the simulated libraries in the place of
// NVIDIA's, whether they are named by a dependency, a search or an absolute path.
//
// It is loaded into every process under simgpu, in a namespace of its own, so it uses no library:
// a second libc would cost start-up time and static TLS.
#include <link.h>

namespace {

struct Redirection {
  const char* soname;
  char path[4096];
};

Redirection redirections[] = {
    {"libcuda.so.1", ""},    {"libcudart.so.13", ""},   {"libcupti.so.13", ""},
    {"libcublas.so.13", ""}, {"libcublasLt.so.13", ""}, {"libcudnn.so.9", ""},
    {"libnccl.so.2", ""},    {"libnvidia-ml.so.1", ""},
};

/// What follows `prefix` in `text`, or null if `text` does not start with it.
const char* after(const char* text, const char* prefix) {
  for (; *prefix != '\0'; ++text, ++prefix) {
    if (*text != *prefix) {
      return nullptr;
    }
  }
  return text;
}

const char* file_name(const char* path) {
  const char* name = path;
  for (; *path != '\0'; ++path) {
    if (*path == '/') {
      name = path + 1;
    }
  }
  return name;
}

/// Whether `name` is the soname, or its unversioned or fully versioned form.
bool names_library(const char* name, const char* soname) {
  if (const char* rest = after(name, soname)) {
    return *rest == '\0' || *rest == '.';
  }
  const char* version = after(soname, name);
  return version != nullptr && version[0] == '.' && version[1] >= '0' && version[1] <= '9';
}

void set_path(Redirection& redirection, const char* folder) {
  const char* const parts[] = {folder, "/", redirection.soname};
  unsigned length = 0;
  for (const char* part : parts) {
    while (*part != '\0' && length + 1 < sizeof redirection.path) {
      redirection.path[length++] = *part++;
    }
  }
}

// glibc hands the environment to constructors.
[[gnu::constructor]] void find_libraries(int /*argc*/, char** /*argv*/, char** environment) {
  for (; *environment != nullptr; ++environment) {
    if (const char* folder = after(*environment, "SIMGPU_LIBRARIES=")) {
      for (Redirection& redirection : redirections) {
        set_path(redirection, folder);
      }
    }
  }
}

}  // namespace

unsigned la_version(unsigned version) {
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned flag) {
  if (flag == LA_SER_ORIG) {
    for (Redirection& redirection : redirections) {
      if (redirection.path[0] != '\0' && names_library(file_name(name), redirection.soname)) {
        return redirection.path;
      }
    }
  }
  return const_cast<char*>(name);
}
