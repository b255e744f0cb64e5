# A shape error that fakes a signal. The made-up data are the background with its energy scale 1.5 sigma high,
# and hold no signal. Compare the significance with and without --fix jes=0.
format: 1
nuisances:
  background_norm: {prior: flat}
channels:
  dijet_mass:
    edges: [40, 60, 80, 100, 120, 140, 160, 180, 200]
    observed: [140, 356, 480, 434, 300, 170, 84, 37]
    samples:
      WH:
        signal: true
        yields: [0.1, 1.4, 7.4, 21.4, 33.7, 29.0, 13.6, 3.5]
      background:
        yields: [182.3, 418.4, 507.8, 414.9, 259.4, 133.7, 59.7, 23.8]
        scale: background_norm
        shape:
          jes:
            morph: horizontal
            up: [153.8, 376.8, 489.1, 427.7, 286.4, 158.2, 75.6, 32.3]
            down: [216.3, 462.6, 522.2, 396.4, 230.0, 110.1, 45.6, 16.8]
