# A search for WH -> l nu b b in the dijet mass (GeV), with one or two b-tagged jets.
# The numbers are made up, with an excess near 5 sigma.
format: 1
nuisances:
  qcd_norm: {prior: log-normal, sigma: 0.25}
channels:
  single_tag:
    edges: [40, 60, 80, 100, 120, 140, 160, 200]
    observed: [75, 86, 79, 84, 54, 33, 30]
    samples:
      WH:
        signal: true
        yields: [0.02, 0.93, 8.56, 19.52, 11.28, 1.63, 0.06]
        rate: {lumi: 0.06, btag: 0.03}
        shape:
          jes:
            morph: horizontal
            up: [0.02, 0.65, 6.71, 18.28, 13.51, 2.69, 0.14]
            down: [0.04, 1.33, 10.77, 20.12, 8.84, 0.89, 0.02]
      Wbb:
        yields: [56.0, 56.3, 46.9, 34.9, 24.1, 15.8, 16.0]
        errors: [2.4, 2.4, 2.2, 1.9, 1.6, 1.3, 1.3]
        rate: {wbb_xs: 0.2, btag: 0.03}
        shape:
          wbb_model:
            up: [53.0, 54.8, 46.8, 35.7, 25.2, 16.9, 17.5]
            down: [58.9, 57.9, 47.0, 34.1, 23.0, 14.6, 14.4]
      top:
        yields: [6.4, 11.9, 15.5, 16.1, 14.3, 11.5, 14.3]
        rate:
          lumi: 0.06
          btag: 0.03
          top_xs: {up: 0.12, down: -0.09, interpolation: quadratic}
        shape:
          jes:
            morph: horizontal
            up: [5.9, 11.3, 15.0, 15.9, 14.6, 11.9, 15.5]
            down: [6.9, 12.7, 16.0, 16.2, 14.1, 10.9, 13.2]
      QCD:
        mc_counts: [28, 21, 13, 8, 5, 2, 2]
        weight: 0.6
        scale: qcd_norm
  double_tag:
    edges: [40, 60, 80, 100, 120, 140, 160, 200]
    observed: [11, 10, 18, 25, 16, 7, 6]
    samples:
      WH:
        signal: true
        yields: [0.01, 0.44, 4.08, 9.3, 5.37, 0.77, 0.03]
        rate: {lumi: 0.06, btag: 0.1}
        shape:
          jes:
            morph: horizontal
            up: [0.01, 0.31, 3.19, 8.7, 6.43, 1.28, 0.07]
            down: [0.02, 0.63, 5.13, 9.58, 4.21, 0.42, 0.01]
      Wbb:
        yields: [8.1, 8.1, 6.8, 5.0, 3.5, 2.3, 2.3]
        errors: [0.6, 0.6, 0.5, 0.5, 0.4, 0.3, 0.3]
        rate: {wbb_xs: 0.2, btag: 0.1}
        shape:
          wbb_model:
            up: [7.6, 7.9, 6.7, 5.1, 3.6, 2.4, 2.5]
            down: [8.5, 8.3, 6.8, 4.9, 3.3, 2.1, 2.1]
      top:
        yields: [1.8, 3.5, 4.5, 4.6, 4.1, 3.3, 4.1]
        rate:
          lumi: 0.06
          btag: 0.1
          top_xs: {up: 0.12, down: -0.09, interpolation: quadratic}
        shape:
          jes:
            morph: horizontal
            up: [1.7, 3.3, 4.3, 4.6, 4.2, 3.5, 4.5]
            down: [2.0, 3.7, 4.6, 4.7, 4.1, 3.2, 3.8]
