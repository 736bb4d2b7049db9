# GISAXS by a grating of undercut lines, on a Pilatus detector
workload: gisaxs
beam:
  energy: 10 keV
  alpha_i: 0.5
  intensity: 1e12
sample: {rotation: 0}            # try {min: -2, max: 2, points: 41}
detector:
  type: flat
  preset: pilatus_300k
  distance: 2.2 m
  beam_position: {left: 243.5, bottom: -100}
  resolution: 1.2                # in pixels
  background: 0.5
  noise: {seed: 1}
layers:
  - {material: vacuum}
  - {material: Si}
structures:
  - order: {type: grating, period: 100, decay_length: 800}
    particles:
      - shape: {type: grating_line, length: 1.5 um, width: 55, height: 45, base_angle: 84, undercut: {depth: 9, height: 14}}
        material: Si
