#include "graph/call_site.h"

#include <atomic>
#include <utility>

namespace onefold {
namespace {

thread_local const std::shared_ptr<const CallSite>* stated = nullptr;
std::atomic<SourceLine (*)()> source_locator = nullptr;

}  // namespace

SourceLineScope::SourceLineScope(std::string file, int line)
    : SourceLineScope(std::make_shared<const CallSite>(CallSite{{std::move(file), line}})) {}

SourceLineScope::SourceLineScope(std::shared_ptr<const CallSite> site) : site_(std::move(site)), outer_(stated) {
  if (site_) stated = &site_;
}

SourceLineScope::~SourceLineScope() { stated = outer_; }

void set_source_locator(SourceLine (*locator)()) { source_locator = locator; }

std::string source_place(const CallSite* site) {
  return site == nullptr || site->source.file.empty() ? ""
                                                      : site->source.file + ':' + std::to_string(site->source.line);
}

std::shared_ptr<const CallSite> stated_call_site() { return stated != nullptr ? *stated : nullptr; }

std::shared_ptr<const CallSite> current_call_site() {
  const auto locator = source_locator.load();
  if (stated != nullptr || locator == nullptr) return stated_call_site();
  return std::make_shared<const CallSite>(CallSite{locator()});
}

}  // namespace onefold
