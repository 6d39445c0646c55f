// With -fwhole-program, only what is marked so can be seen from another object.
#pragma once

#define TORCHLINK_LINKED __attribute__((externally_visible, visibility("hidden")))
#define TORCHLINK_EXPORTED __attribute__((externally_visible, visibility("default")))
