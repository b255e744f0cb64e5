# Two analyses, A and B, select some of the same events: A sees 31 and B sees 22, and 12 are in both.
# Split into disjoint channels, each event counts once. The numbers are made up.
format: 1
channels:
  only_A:
    observed: [19]
    samples:
      signal: {signal: true, yields: [3.0], rate: {lumi: 0.03, efficiency_A: 0.05}}
      background: {yields: [15.0], rate: {lumi: 0.03, cross_section: 0.15, efficiency_A: 0.05}}
  A_and_B:
    observed: [12]
    samples:
      signal: {signal: true, yields: [6.0], rate: {lumi: 0.03, efficiency_A: 0.05, efficiency_B: 0.08}}
      background: {yields: [4.0], rate: {lumi: 0.03, cross_section: 0.15, efficiency_A: 0.05, efficiency_B: 0.08}}
  only_B:
    observed: [10]
    samples:
      signal: {signal: true, yields: [2.0], rate: {lumi: 0.03, efficiency_B: 0.08}}
      background: {yields: [8.0], rate: {lumi: 0.03, cross_section: 0.15, efficiency_B: 0.08}}
