#include "onefold/ops/padding.h"

#include "images.h"

namespace onefold::conform {

void add_padding_entries(std::vector<Entry>& table) {
  table.push_back({"pad:constant",
                   [](X x) {
                     return pad(x[0], {2, -1, 0, 1}, "constant", 7, x.out);
                   },
                   an_image(2), exact});
  for (const char* mode : {"reflect", "replicate", "circular"}) {
    table.push_back({text("pad:", mode),
                     [=](X x) {
                       return pad(x[0], {2, 1, 1, 0}, mode, {}, x.out);
                     },
                     an_image(2), exact});
  }
}

}  // namespace onefold::conform
