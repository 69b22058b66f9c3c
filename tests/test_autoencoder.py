"""The autoencoder: its loss against a plain dense network, its schedule, and its files."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import COVARIATES, cohort, with_codes
from pytest import approx
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch.nn import functional

import deepmatch_lite as dm
from deepmatch_lite.latent.network import Batch, Network


@pytest.fixture(scope="module")
def table():
    return with_codes(cohort())[[*COVARIATES, "codes"]]


@pytest.fixture(scope="module")
def encoder(table):
    return dm.Autoencoder(epochs=3).fit(table)


@pytest.mark.parametrize(("numeric", "indicators"), [(5, 0), (0, 30), (3, 2500)])
def test_loss_and_gradients_equal_a_dense_network(numeric, indicators):
    torch.manual_seed(0)
    net, numbers = Network(numeric, indicators, 32, 8), torch.randn(50, numeric)
    hot = (torch.rand(50, indicators) < 0.1).float()
    batch = Batch(numbers, sparse.csr_array(hot.numpy()) if indicators else None)
    hidden = net.decoder(
        net.encoder(numbers @ net.input_weight.T + hot @ net.embedding + net.input_bias)
    )
    rebuilt = hidden @ net.numeric_weight.T + net.numeric_bias
    logits = hidden @ net.head_weight.T + net.head_bias
    plain = functional.mse_loss(rebuilt, numbers, reduction="sum")
    plain = plain + functional.binary_cross_entropy_with_logits(logits, hot, reduction="sum")
    plain, ours = plain / 50 / (numeric + indicators), net.loss(batch, batch)
    assert ours.item() == approx(plain.item(), rel=1e-5)
    used = [part for part in net.parameters() if part.numel()]
    torch.testing.assert_close(
        torch.autograd.grad(ours, used), torch.autograd.grad(plain, used), atol=1e-6, rtol=1e-3
    )


def test_it_finds_a_plane_in_twenty_dimensions():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(3000, 2))
    encoder = dm.Autoencoder(latent=4, hidden=32, epochs=25, batch_size=128, learning_rate=3e-3)
    latent = np.column_stack(
        [encoder.fit_transform(truth @ rng.normal(size=(2, 20))), np.ones(3000)]
    )
    assert encoder.test_loss_ < 0.05
    assert np.linalg.lstsq(latent, truth)[1].max() / 3000 < 0.1


def test_the_rate_falls_to_its_floor_and_training_stops():
    noise = np.random.default_rng(0).normal(size=(300, 10))
    history = dm.Autoencoder(latent=1, hidden=2, epochs=1000, batch_size=16).fit(noise).history_
    assert history["learning_rate"].unique() == approx([5e-4, 5e-5, 5e-6, 5e-7, 1e-7])
    assert len(history) < 200


def test_the_seed_fixes_everything_and_leaves_torch_alone(table, encoder):
    state = torch.get_rng_state()
    assert np.array_equal(clone(encoder).fit_transform(table), encoder.transform(table))
    assert not np.allclose(
        dm.Autoencoder(epochs=3, seed=1).fit_transform(table), encoder.transform(table)
    )
    assert torch.equal(state, torch.get_rng_state())


def test_a_row_encodes_the_same_alone(table, encoder):
    assert encoder.transform(table.iloc[[7], ::-1]) == approx(
        encoder.transform(table)[[7]], abs=1e-5
    )


@pytest.mark.parametrize("options", [{"noise": 0.3}, {"precision": "bfloat16"}], ids=str)
def test_options_change_training_and_still_learn(table, encoder, options):
    other = dm.Autoencoder(epochs=3, **options).fit(table)
    assert other.history_["train_loss"].iloc[-1] < other.history_["train_loss"].iloc[0]
    assert other.test_loss_ != encoder.test_loss_ and other.test_loss_ == approx(
        encoder.test_loss_, rel=0.1
    )


def test_a_last_batch_of_one_row_and_fewer_columns_than_dimensions():
    data = cohort(855)[["x"]]  # 513 training rows
    latent = dm.Autoencoder(epochs=2).fit_transform(data)
    assert latent.shape == (855, 64) and np.isfinite(latent).all()


def test_an_unseen_code_or_category_is_ignored(table, encoder):
    unseen = table.assign(codes=[[*codes, "new"] for codes in table["codes"]])
    assert np.array_equal(encoder.transform(unseen), encoder.transform(table))
    assert np.array_equal(
        *(encoder.transform(table.assign(region=name)) for name in ("east", "moon"))
    )


def test_no_dense_one_hot_table_is_held():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"codes": rng.integers(10_000, size=(5000, 4)).astype(str).tolist()})
    tracemalloc.start()
    dm.Autoencoder(latent=4, hidden=8, epochs=1).fit_transform(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 8000 / 2  # half of such a table at one byte a cell


def test_save_and_load(table, encoder, tmp_path):
    encoder.save(tmp_path / "encoder")
    loaded = dm.Autoencoder.load(tmp_path / "encoder")
    assert np.array_equal(loaded.transform(table), encoder.transform(table))
    assert loaded.history_.equals(encoder.history_) and loaded.get_params() == encoder.get_params()
    assert [path.name for path in tmp_path.iterdir()] == ["encoder"]


def test_a_file_of_format_1_still_opens():
    encoder = dm.Autoencoder.load(Path(__file__).with_name("encoder_format_1.npz"))
    row = pd.DataFrame({"x": [0.5], "region": ["west"], "codes": [["C1", "C4"]]})
    assert encoder.transform(row)[0] == approx([-0.024538, -0.081245], abs=1e-5)


def test_files_that_cannot_be_loaded(encoder, tmp_path):
    path = tmp_path / "encoder.npz"
    encoder.save(path)
    whole = path.read_bytes()
    for content in (b"", b"text", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged or is not a saved Autoencoder"):
            dm.Autoencoder.load(path)
    np.savez(path, header=np.array([{}], dtype=object))  # would need pickle
    with pytest.raises(ValueError, match="not a saved Autoencoder"):
        dm.Autoencoder.load(path)
    np.savez(path, header=json.dumps({"format_version": 2}))
    with pytest.raises(ValueError, match="format version 2"):
        dm.Autoencoder.load(path)


def test_a_flipped_bit_is_refused_or_harmless(tmp_path):
    source, path = Path(__file__).with_name("encoder_format_1.npz"), tmp_path / "encoder.npz"
    row = pd.DataFrame({"x": [0.5], "region": ["west"], "codes": [["C1", "C4"]]})
    whole, expected = source.read_bytes(), dm.Autoencoder.load(source).transform(row)
    rng, causes = np.random.default_rng(0), set()
    for place in rng.integers(len(whole), size=600):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert np.array_equal(dm.Autoencoder.load(path).transform(row), expected)
        except ValueError as error:
            assert "encoder.npz is damaged" in str(error)
            causes.add(type(error.__cause__))
    assert NotImplementedError in causes  # zipfile's answer to an unknown kind of compression


def test_a_sound_archive_that_lacks_a_part_is_refused(encoder, tmp_path):
    encoder.save(path := tmp_path / "encoder.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    for lost in ("centre", "head_bias"):
        np.savez(path, **{name: array for name, array in arrays.items() if name != lost})
        with pytest.raises(ValueError, match="is damaged"):
            dm.Autoencoder.load(path)


@parametrize_with_checks(
    [dm.Autoencoder(latent=2, hidden=4, epochs=1, progress=False)],
    expected_failed_checks=lambda _: {
        "check_dtype_object": "It wants NumPy's TypeError for a cell that is no number. Columns "
        "may hold text or lists here, and one of mixed values gets a ValueError that names it."
    },
    xfail_strict=True,
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_an_array_of_objects_encodes_as_its_table_does(table, encoder):
    array = table.to_numpy(object)
    fitted = clone(encoder).fit(array)
    assert np.array_equal(fitted.transform(array), encoder.transform(table))
    for wider in (np.hstack([array, array]), pd.DataFrame(np.hstack([array, array]))):
        with pytest.raises(ValueError, match=f"is expecting {table.shape[1]} features"):
            fitted.transform(wider)


def test_bad_input(table, encoder):
    with pytest.raises(NotFittedError):
        dm.Autoencoder().transform(table)
    with pytest.raises(ValueError, match="'z' is not a column"):
        encoder.transform(table.drop(columns="z"))
    with pytest.raises(ValueError, match="'x' has 400 missing"):
        dm.Autoencoder().fit(table.assign(x=np.nan))
    for name, value in {"latent": 0, "noise": 1, "batch_size": 1, "precision": "int8"}.items():
        with pytest.raises(ValueError, match=name):
            dm.Autoencoder(**{name: value}).fit(table)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_cuda_agrees_with_the_processor(table):
    on_gpu, on_cpu = (
        dm.Autoencoder(epochs=2, device=d).fit_transform(table) for d in ("cuda", "cpu")
    )
    assert on_gpu == approx(on_cpu, abs=0.05)
