// A Python with the sanitizer's runtime linked in, which must be loaded before any other library.
extern "C" {

int Py_BytesMain(int argc, char** argv);

/// Python and PyTorch leave much allocated at exit. The C++ jobs are checked for leaks.
[[gnu::visibility("default")]] const char* __asan_default_options() {
  return "detect_leaks=0";
}

}  // extern "C"

int main(int argc, char** argv) {
  return Py_BytesMain(argc, argv);
}
