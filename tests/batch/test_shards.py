import random

import numpy as np
import pytest
from batch_helpers import numbers, small_model

from fivesigma import InputError, cls, false_exclusions, merge, significance
from fivesigma.sampling import sampler
from fivesigma.sampling.blocks import Blocks
from fivesigma.sampling.tally import Tally


def shards(folder, function, count, model=None, only=None, **options):
    files = {index: folder / f"{index}-of-{count}.ck" for index in only or range(1, count + 1)}
    for index, file in files.items():
        function(model or small_model(), shard=(index, count), save=file, **options)
    return list(files.values())


@pytest.mark.parametrize("function", [significance, cls])
@pytest.mark.parametrize("toys", [5000, 50_001])
def test_threads_and_shards_give_the_same_numbers(tmp_path, function, toys):
    one, two = (function(small_model(), toys=toys, threads=threads).to_dict() for threads in (1, 2))
    merged = merge(shards(tmp_path, function, 3, toys=toys)[::-1])
    assert one == two and numbers(one) == numbers(merged)


def test_the_checked_ensemble_is_decided_from_the_merged_toys(tmp_path, monkeypatch):
    whole = significance(small_model(), toys=30_000)
    with monkeypatch.context() as patch:  # shards whose own toys raise no doubt
        patch.setattr("fivesigma.inference.calibration.CAUTION", 10)
        files = shards(tmp_path, significance, 3, toys=30_000)
    monkeypatch.setattr("fivesigma.inference.calibration.CAUTION", -10)
    cautious, merged = significance(small_model(), toys=30_000), merge(files)
    assert (whole.ensemble, cautious.ensemble) == ("plug-in", "prior-predictive")
    assert numbers(merged) == numbers(cautious) and "merge drew" in merged.notes[0]


def test_a_missing_shard_is_reported(tmp_path, run):
    files = shards(tmp_path, significance, 4, only=[1, 3], toys=8 * 4096, ensemble="plug-in")
    merged = run("merge", *files, "--json")
    assert merged.json()["toys"] == 4 * 4096 and "Missing shards, of 4: 2, 4" in merged.err


def test_a_shard_without_a_share_says_whose_toys_it_shows(tmp_path):
    options, files = {"toys": 500, "ensemble": "plug-in"}, [tmp_path / f"{index}.ck" for index in (1, 2)]
    idle, busy = (significance(small_model(), shard=(k + 1, 2), save=files[k], **options) for k in (0, 1))
    assert ("got none of it" in str(idle), "got none of it" in str(busy), merge(files).toys) == (True, False, 500)


def test_the_shards_of_a_double_bootstrap_leave_merge_nothing_to_draw(tmp_path):
    options = {"method": "double-bootstrap", "toys": 256}
    merged = merge(shards(tmp_path, significance, 2, **options))
    assert numbers(merged) == numbers(significance(small_model(), **options)) and "merge drew" not in str(merged)


def test_duplicates_and_mismatches_are_refused(tmp_path, run):
    options = {"toys": 9000, "ensemble": "plug-in"}
    (first,) = shards(tmp_path, significance, 2, only=[1], **options)
    (copy := tmp_path / "copy.ck").write_bytes(first.read_bytes())
    for again in first, copy:
        result = run("merge", first, again)
        assert result.status == 2 and "count twice" in result.err
    changes = {"model": small_model(observed=99), "seed": 1, "toys": 9001}
    for name, value in changes.items():
        (tmp_path / name).mkdir()
        other = shards(tmp_path / name, significance, 2, only=[2], **options | {name.replace("seed", "rng"): value})
        with pytest.raises(InputError, match=f"does not belong with .* another {name}"):
            merge([first, *other])
    with pytest.raises(InputError, match="one of 3 shards"):
        merge([first, *shards(tmp_path, significance, 3, only=[2], **options)])


def test_shards_whose_pilots_differ_still_merge(tmp_path, monkeypatch):
    """Another processor rounds otherwise, and so gets other edges for its tallies."""
    options, grid_for = {"toys": 40_000, "ensemble": "plug-in"}, sampler.grid_for
    whole, files = cls(small_model(), **options), shards(tmp_path, cls, 2, only=[1], **options)
    with monkeypatch.context() as patch:
        patch.setattr(sampler, "grid_for", lambda values, errors, marks: grid_for(values[5:], errors[5:], marks))
        files += shards(tmp_path, cls, 2, only=[2], **options)
    merged = merge(files)
    assert merged.toys == whole.toys and merged.cls == pytest.approx(whole.cls, rel=1e-12)
    assert merged.expected != whole.expected
    assert np.all(np.abs(np.subtract(merged.expected, whole.expected)) < whole.expected_error)


def test_blocks_merge_to_the_same_bits_in_any_order_and_in_little_memory():
    rng, edges, totals = np.random.default_rng(1), np.linspace(-2, 2, 9), []
    draws = [(rng.normal(size=8), rng.normal(size=8), np.zeros(8, bool), np.zeros(4, int)) for _ in range(1000)]
    blocks = list(enumerate(Tally.of(edges, *draw) for draw in draws))
    for seed in range(3):
        random.Random(seed).shuffle(blocks)
        run = Blocks(("run",), np.zeros(1), np.zeros(0), edges, 8, 0)
        for index, tally in blocks:
            run.add((index, 1), tally)
        assert len(run.spans) == (1000).bit_count() and run.lacking([range(1010)]) == [range(1000, 1010)]
        totals.append(run.total().log_weight.tobytes())
    at_once = Tally.of(edges, *(np.concatenate(part) for part in zip(*draws, strict=True)))
    assert len(set(totals)) == 1 and run.total().log_weight == pytest.approx(at_once.log_weight, rel=1e-12)


def test_a_run_that_depends_on_an_earlier_one_is_drawn_again(tmp_path):
    """Each shard finds its own critical values, so its exclusions are not those of the whole run."""
    signals, options = [small_model(signal=25)], {"toys": 9000, "hypotheses": "background"}
    merged = merge(shards(tmp_path, false_exclusions, 2, signals, **options))
    assert numbers(merged) == numbers(false_exclusions(signals, **options)) and "merge drew" in merged.notes[0]
