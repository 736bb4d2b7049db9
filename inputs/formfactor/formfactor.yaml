# The form factor of a meshed knot, 50 nm across
workload: formfactor
shape: {type: mesh, file: knot.obj, scale: 8 nm}
rule: exact          # or centroid: one point for each triangle
precision: single    # or double
q:                   # in 1/nm
  x: [0.0, 0.01]
  y: {min: -1.5, max: 1.5, points: 512}
  z: {min: -1.5, max: 1.5, points: 512}
