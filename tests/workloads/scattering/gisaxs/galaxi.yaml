# Silver spheres in HMDSO on PTFE, measured at GALAXI. The values are the defaults of BornAgain's example,
# and the density is the one that BornAgain 25 gives a radial paracrystal.
workload: gisaxs
beam: {wavelength: 0.134, alpha_i: 0.463}
detector: {type: flat, preset: pilatus_1m, distance: 1730, beam_position: {left: 597.1, top: 719.6}}
layers:
  - {material: vacuum}
  - material: {delta: 2.0888e-6, beta: 1.326e-8}
    thickness: 18.5
    roughness: 1.1
    diffuse: {hurst: 0.3, lateral_correlation: 5}
  - material: {delta: 5.2051e-6, beta: 1.969e-8}
    thickness: 22.1
    roughness: 2.3
    diffuse: {hurst: 0.3, lateral_correlation: 5}
  - {material: {delta: 5.7816e-6, beta: 1.023e-7}}
structures:
  - density: 4e-4
    order: {type: radial_paracrystal, distance: 53.6, omega: 10.5, kappa: 17.5}
    particles:
      - shape: {type: sphere, radius: 5.75}
        material: {delta: 2.2475e-5, beta: 1.615e-6}
        z: -18.5
        distributions:
          shape.radius: {type: log_normal, sigma: 0.4, max: 9.25}
fit:
  data: galaxi_data.tif.gz
  region: {rows: [508, 636], columns: [494, 698]}
  exclude: [{rows: [548, 566], columns: [592, 603]}]
  method: {type: differential_evolution, population: 128, attempts: 2}
  parameters:
    structures.0.particles.0.shape.radius: {min: 2, max: 15}
    structures.0.particles.0.distributions.shape.radius.sigma: {min: 0.05, max: 0.8}
    structures.0.order.distance: {min: 20, max: 100}
    structures.0.order.omega: {min: 2, max: 40}
    structures.0.order.kappa: {min: 0.1, max: 30}
    structures.0.density: {min: 1e-6, max: 1e-2}
    layers.1.thickness: {min: 8, max: 40}
    layers.2.thickness: {min: 8, max: 70}
    layers.1.roughness: {min: 0.1, max: 4}
    layers.2.roughness: {min: 0.1, max: 4}
    layers.1.diffuse.lateral_correlation: {min: 1, max: 200}
    layers.2.diffuse.lateral_correlation: {min: 1, max: 200}
    structures.0.particles.0.z: {tie: layers.1.thickness, factor: -1}
    structures.0.particles.0.distributions.shape.radius.max: {tie: layers.1.thickness, factor: 0.5}
