"""mzML, parsed by kernels on all cores."""
