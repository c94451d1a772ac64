#pragma once

/// Marks what libwhyidle.so exports. Everything else is hidden.
#define WHYIDLE_API __attribute__((visibility("default")))
