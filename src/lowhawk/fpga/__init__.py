"""From a trained detector to a verified accelerator. See docs/fpga.md."""
