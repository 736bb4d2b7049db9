# The ions of a small generated LC/IMS/MS run, with two isomers that differ in drift alone
# It was made by `hpcsuite generate run.mzML --size 80x1000x50 --ions 16 --seed 141` and gzip.
# run.mzML.truth.csv lists the true ions.
workload: ims
input: run.mzML.gz   # or a Bruker .d folder, a CSV or HDF5 table of points, or a raw file of hpcsuite convert
