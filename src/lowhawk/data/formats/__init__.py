"""One module for each label format. Readers give `Labels`, and writers give the bytes of each file by its name."""
