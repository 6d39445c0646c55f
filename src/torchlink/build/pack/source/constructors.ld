/* The constructors, in the loader's order but where it does not look: see interface.h. */
SECTIONS {
  .constructors : ALIGN(8) {
    HIDDEN(torchlink_constructors = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
    KEEP(*(.init_array))
    HIDDEN(torchlink_constructors_end = .);
  }
} INSERT AFTER .fini_array;
