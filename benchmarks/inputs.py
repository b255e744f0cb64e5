"""The inputs of the wide benchmark, on none of which the code was tuned."""

import gzip
import hashlib
import json
import shutil

import jsonpatch
import numpy as np
from toys import FILES

SHAPES = {"small": (2, 5, 8), "parameters": (30, 10, 2200), "bins": (20, 500, 40)}
"""The channels, the bins in each and the systematics."""
SPECTRUM_BINS = {"small": 20, "parameters": 1000, "bins": 5000}
POINTS = 4


def generated(channels, bins, systematics, seed=1):
    """HistFactory JSON with six samples, Monte Carlo errors in every bin, and systematics that each touch a few."""
    rng, described, observations = np.random.default_rng(seed), [], []
    share = min(1.0, 40 / systematics + 0.02)
    for c in range(channels):
        samples, total = [], 0
        for s in range(6):
            yields = rng.uniform(3, 15, bins) * (
                6 / np.sqrt(channels * bins) * np.linspace(0, 1, bins) ** 3 if s == 0 else 1
            )
            modifiers = [{"name": f"stat{c}", "type": "staterror", "data": (0.1 * yields).tolist()}]
            modifiers += [{"name": ("mu", "k")[s], "type": "normfactor", "data": None}] if s < 2 else []
            for k in np.flatnonzero(rng.random(systematics) < share):
                shift = rng.normal(0, 0.02) * (np.linspace(-1, 1, bins) if k % 4 == 0 else 1)
                sides = {"hi": 1 + shift, "lo": 1 - 0.9 * shift}
                shape = {f"{side}_data": (yields * factor).tolist() for side, factor in sides.items()}
                kind, data = ("histosys", shape) if k % 4 == 0 else ("normsys", sides)
                modifiers.append({"name": f"n{k}", "type": kind, "data": data})
            samples.append({"name": f"s{s}", "data": yields.tolist(), "modifiers": modifiers})
            total = total + yields * (0.6 if s == 0 else 1)
        described.append({"name": f"c{c}", "samples": samples})
        observations.append({"name": f"c{c}", "data": rng.poisson(total).tolist()})
    measurements = [{"name": "m", "config": {"poi": "mu", "parameters": []}}]
    return {"version": "1.0.0", "channels": described, "observations": observations, "measurements": measurements}


def write_inputs(size, folder):
    """Write model.json, other.json to combine with it, background.json with patchset.json, and spectrum.csv."""
    if size == "published":
        source = FILES / "patchsets" / "1Lbb"
        background = json.loads((source / "BkgOnly.json").read_text())
        patchset = json.loads(gzip.decompress((source / "patchset.json.gz").read_bytes()))
        patchset["patches"] = [p for p in patchset["patches"] if p["metadata"]["values"][0] == 700][:POINTS]
        model = jsonpatch.apply_patch(background, patchset["patches"][0]["patch"])
        shutil.copy(FILES.parent / "spectra" / "cms_dijet_run2.csv", folder / "spectrum.csv")
    else:
        model = background = generated(*SHAPES[size])
        patchset = _moving_signal(model)
        _write_spectrum(SPECTRUM_BINS[size], folder / "spectrum.csv")
    other = generated(1, 5, 8)
    other["measurements"][0]["config"]["poi"] = poi = model["measurements"][0]["config"]["poi"]
    other = json.loads(json.dumps(other).replace('"c0"', '"extra"').replace("stat0", "own").replace('"mu"', f'"{poi}"'))
    for name, content in {"model": model, "other": other, "background": background, "patchset": patchset}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return model


def _moving_signal(workspace):
    """A patchset whose signals lie ever further along each channel."""

    def patch(point):
        for c, channel in enumerate(workspace["channels"]):
            signal = channel["samples"][0]
            yields = np.roll(signal["data"], point * len(signal["data"]) // POINTS).tolist()
            moved = signal | {"data": yields, "modifiers": [m for m in signal["modifiers"] if "norm" in m["type"]]}
            yield {"op": "replace", "path": f"/channels/{c}/samples/0", "value": moved}

    digest = hashlib.sha256(json.dumps(workspace, sort_keys=True).encode()).hexdigest()
    return {
        "version": "1.0.0",
        "metadata": {"labels": ["mass"], "digests": {"sha256": digest}},
        "patches": [{"metadata": {"name": f"m{k}", "values": [k]}, "patch": list(patch(k))} for k in range(POINTS)],
    }


def _write_spectrum(bins, path):
    edges = np.linspace(1000, 5000, bins + 1)
    x = (edges[1:] + edges[:-1]) / 26000
    falling = (1 - x) ** 8 * x**-4
    counts = np.random.default_rng(1).poisson(1e6 * falling / falling.sum())
    np.savetxt(
        path, np.column_stack([edges[:-1], edges[1:], counts]), "%.10g", ",", header="low,high,count", comments=""
    )
