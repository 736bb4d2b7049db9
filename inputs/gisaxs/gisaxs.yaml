# A GISAXS image of gold nanoparticles on silicon
workload: gisaxs
beam: {energy: 10 keV, alpha_i: 0.3, intensity: 1e12}
detector:
  type: angular                  # edges in degrees; or q, or flat
  phi_f: {min: -1.5, max: 1.5, bins: 512}
  alpha_f: {min: 0, max: 2.5, bins: 512}
layers:                          # from the ambient medium down to the substrate; lengths in nm
  - {material: vacuum}
  - {material: {formula: SiO2, density: 2.2}, thickness: 2, roughness: 0.3}
  - {material: Si, roughness: 0.2}
structures:
  - density: 1.5e-3              # per nm^2
    order: {type: radial_paracrystal, distance: 25, omega: 4}
    particles:
      - shape: {type: sphere, radius: 6}
        material: Au
        z: -1.5                  # partly sunk into the oxide
        distributions:
          shape.radius: {type: gaussian, sigma: 0.4}
