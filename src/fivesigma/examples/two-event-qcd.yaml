# A QCD template of two Monte Carlo events of large weight, neither under the signal. The numbers are made up.
# Taken as exact (--fix mc_stat), its empty bins turn ordinary QCD events into an excess.
format: 1
channels:
  dijet_mass:
    edges: [40, 70, 100, 130, 160, 190]
    observed: [27, 23, 17, 8, 4]
    samples:
      WH:
        signal: true
        yields: [0.1, 1.2, 6.0, 1.5, 0.1]
        rate: {lumi: 0.06}
      W_and_top:
        yields: [18.0, 13.0, 6.5, 4.0, 2.5]
        rate: {lumi: 0.06, cross_section: 0.1}
      QCD:
        mc_counts: [1, 1, 0, 0, 0]
        weight: 9.0
