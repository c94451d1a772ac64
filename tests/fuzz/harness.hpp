#pragma once

#include <string>

namespace whyidle::test {

/// Reads `bytes` as whatever they seem to be, and writes every report on them. Checksums are put
/// right first. Only Error is caught: any other way to fail is a finding.
void read_and_report(std::string bytes);

}  // namespace whyidle::test
